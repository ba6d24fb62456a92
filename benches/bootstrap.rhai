import "indices" as indices;
indices::tx90p(open(args.files).tasmax, "YS", slice("1961", "1990"), #{bootstrap: true}).to_netcdf(args.out);
