import "indices" as indices;
indices::tx90p(open(args.files).tasmax, "YS", slice("1991", "2000")).to_netcdf(args.out);
