// Each day's value in the nearest cell of 5,000 stations.
let count = field(arange(0, 5000).values(), #{dims: ["station"]});
let places = #{lat: count * 61.803 % 170 - 85, lon: count * 137.508 % 358};
open(args.files).tasmax.sel(places, "nearest").to_netcdf(args.out);
