//! Makes up five daily files in `incoming/`. Their dates are only in their names.

let map = sample().t2m.mean("time");
for (day, nth) in date_range("2024-01-01", 5, "1D").values() {
    (map + nth).assign_attrs(#{units: "K"}).rename("t2m").to_netcdf(`incoming/t2m_${day.strftime("%Y%m%d")}.nc`);
}
