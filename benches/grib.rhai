// Daily means of hourly GRIB.
open(args.file).t2m.resample("1D").mean().to_netcdf(args.out);
