# The Open Climate Service's own plugins, by class, and what stands in for each. A template's params replace these.
# `units` are those that the class gives, for a template that states none.
CHIRPS3DailyPlugin:
  plugin: stdlib.sources.chirps3
  params: {stage: final, flavor: rnl, base_url: "https://data.chc.ucsb.edu/products/CHIRPS/v3.0/daily"}
CHIRPS3MonthlyPlugin:
  plugin: stdlib.sources.chirps3
  params: {period: monthly, base_url: "https://data.chc.ucsb.edu/products/CHIRPS/v3.0/monthly"}
  units: mm/d
WorldPopYearlyPlugin:
  plugin: stdlib.sources.worldpop
  params: {version: global2, product: total, variable: pop_total, base_url: "https://data.worldpop.org/GIS/Population/Global_2015_2030/R2025A"}

ERA5LandCDSHourlyPlugin:
  plugin: &era5 stdlib.sources.era5_land
  params: {variable: t2m, period: hourly, url: &hub "https://api.earthdatahub.destine.eu/era5/era5-land-v0.zarr"}
ERA5LandPrecipitationPlugin: {plugin: *era5, params: {variable: tp, period: hourly, url: *hub}, units: mm}
ERA5LandTempDailyPlugin: &daily {plugin: *era5, params: {variable: t2m, period: daily, url: *hub}, units: degC}
ERA5LandEDHDailyPlugin: *daily
ERA5LandDailyTemperaturePlugin: *daily
ERA5LandTempDailyFromHourlyPlugin: {plugin: *era5, params: {variable: t2m, period: daily, local_time: true, url: *hub}, units: degC}
ERA5LandPrecipDailyPlugin: &rain {plugin: *era5, params: {variable: tp, period: daily, local_time: true, url: *hub}, units: mm/d}
ERA5LandEDHPrecipitationDailyPlugin: *rain
ERA5LandMonthlyPlugin: {plugin: *era5, params: {variable: t2m, period: monthly, url: *hub}, units: degC}
ERA5LandMonthlyPrecipitationPlugin: {plugin: *era5, params: {variable: tp, period: monthly, url: *hub}, units: mm/d}
