// Each cell's 85th percentile for each month, and the hours above it.
let by_month = open(args.files).T2M.groupby("time.month");
let threshold = by_month.quantile(0.85);
dataset(#{threshold: threshold, hours: (by_month > threshold).sum("time")}).to_netcdf(args.out);
