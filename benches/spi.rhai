import "drought" as drought;
drought::standardized_precipitation_index(open(args.files).pr, 3).to_netcdf(args.out);
