//! Fire weather from daily fields, as xclim defines it. Fields are converted from their `units`; without units they are
//! in degrees Celsius, mm per day, km/h and per cent. A day that lacks an input is missing, and the next day goes on
//! from the last that had them all.

import "quantity" as quantity;
import "weather" as weather;

// Each model has one loop over the days and carries only numbers between them, so it streams through an archive.

/// Models leave specks of negative rain, but more is a mistake, such as a fill value that the file does not declare.
private fn check_rain(mm) {
    if mm < -1 { throw "rain cannot be negative"; }
}

private fn keetch_byram(rain, heat, annual_rain, start) {
    let deficit = start;
    // The canopy keeps the first 5 mm of each wet spell from the soil.
    let canopy = 5.0;
    let vegetation = 1 / (1 + 10.88 * exp(-0.00173 * annual_rain));
    let found = [];
    for day in 0..rain.len() {
        let has_data = !isnan(rain[day] + heat[day] + annual_rain);
        if has_data {
            check_rain(rain[day]);
            let caught = min(rain[day], canopy);
            canopy = if rain[day] > 0 { canopy - caught } else { 5.0 };
            let drying = (203.2 - deficit) * (0.968 * exp(0.0875 * heat[day] + 1.5552) - 8.3) * vegetation / 1000;
            deficit = clip(deficit + drying - (rain[day] - caught), 0, 203.2);
        }
        found.push(if has_data { deficit });
    }
    found
}

/// The rain in mm that would saturate the soil, from 0 to 203.2, in the form of Finkele and others (2006). `pr_annual`
/// is the mean rain of a year in mm, and `kbdi0` the index on the day before the first, by default 0.
/// Also: kbdi
/// Example: let days = sample().resample("1D"); round(fire::keetch_byram_drought_index(days.sum().rain, days.max().t2m,
/// 800).max(), 1) => 2.6
fn keetch_byram_drought_index(pr, tasmax, pr_annual, kbdi0) {
    if type_of(pr_annual) == "Field" && pr.axis("time") in pr_annual.dims {
        throw "pr_annual must be a mean over the years, with no time dimension";
    }
    let annual_rain = pr_annual;
    try { annual_rain = weather::plain(pr_annual, "mm"); } catch { annual_rain = weather::plain(pr_annual, "mm/year"); }
    let inputs = [rain(pr), weather::daily(weather::celsius(tasmax)), annual_rain, start(kbdi0, "mm", 0, 203.2)];
    quantity::labelled(apply(keetch_byram, inputs, pr.axis("time")), "kbdi", "mm")
}
fn keetch_byram_drought_index(pr, tasmax, pr_annual) { keetch_byram_drought_index(pr, tasmax, pr_annual, 0) }

private fn rain(pr) { weather::daily(weather::mm_per_day(pr)) }

/// A state to start from, such as the last day of an earlier run. Where it is missing, the usual one stands in.
private fn start(given, units, usual, most) {
    let state = weather::plain(field(given), units).astype("float64").fillna(usual);
    if state.min() < 0 || state.max() > most { throw `a starting value must be from 0 to ${most}`; }
    state
}

// The Canadian system has the equations of Van Wagner (1987). Its tables of day length are for Canada, and those for
// other latitudes are from Lawson and Armitage (2008).

private fn duff_day_length(lat, month) {
    let north = [6.5, 7.5, 9.0, 12.8, 13.9, 13.9, 12.4, 10.9, 9.4, 8.0, 7.0, 6.0];
    let near_north = [7.9, 8.4, 8.9, 9.5, 9.9, 10.2, 10.1, 9.7, 9.1, 8.6, 8.1, 7.8];
    let near_south = [10.1, 9.6, 9.1, 8.5, 8.1, 7.8, 7.9, 8.3, 8.9, 9.4, 9.9, 10.2];
    let south = [11.5, 10.5, 9.2, 7.9, 6.8, 6.2, 6.5, 7.4, 8.7, 10.0, 11.2, 11.8];
    if lat >= 30 { north[month - 1] }
    else if lat >= 15 { near_north[month - 1] }
    else if lat >= -15 { 9.0 }
    else if lat >= -30 { near_south[month - 1] }
    else { south[month - 1] }
}

private fn drought_day_length(lat, month) {
    let north = [-1.6, -1.6, -1.6, 0.9, 3.8, 5.8, 6.4, 5.0, 2.4, 0.4, -1.6, -1.6];
    if lat >= 15 { north[month - 1] } else if lat >= -15 { 1.39 } else { north[(month + 5) % 12] }
}

private fn litter_moisture(ffmc) { 147.2 * (101 - ffmc) / (59.5 + ffmc) }

/// The share of the way to its equilibrium that litter has still to go after a day.
private fn litter_lag(dampness, heat, wind) {
    let rate = 0.424 * (1 - dampness ** 1.7) + 0.0694 * sqrt(wind) * (1 - dampness ** 8);
    10 ** (-0.581 * rate * exp(0.0365 * heat))
}

private fn next_ffmc(ffmc, heat, rain, wind, humidity) {
    let moisture = litter_moisture(ffmc);
    if rain > 0.5 {
        let net = rain - 0.5;
        let soaked = 42.5 * net * exp(-100 / (251 - moisture)) * (1 - exp(-6.93 / net));
        moisture = min(moisture + soaked + 0.0015 * max(moisture - 150, 0) ** 2 * sqrt(net), 250);
    }
    let near_saturation = exp((humidity - 100) / 10);
    let cold = 0.18 * (21.1 - heat) * (1 - exp(-0.115 * humidity));
    let dries_to = 0.942 * humidity ** 0.679 + 11 * near_saturation + cold;
    let wets_to = 0.618 * humidity ** 0.753 + 10 * near_saturation + cold;
    if moisture > dries_to {
        moisture = dries_to + (moisture - dries_to) * litter_lag(humidity / 100, heat, wind);
    } else if moisture < wets_to {
        moisture = wets_to + (moisture - wets_to) * litter_lag(1 - humidity / 100, heat, wind);
    }
    clip(59.5 * (250 - moisture) / (147.2 + moisture), 0, 101)
}

private fn next_dmc(dmc, heat, rain, humidity, day_length) {
    let wetted = dmc;
    if rain > 1.5 {
        let net = 0.92 * rain - 1.27;
        let slope = if dmc <= 33 { 100 / (0.5 + 0.3 * dmc) }
            else if dmc <= 65 { 14 - 1.3 * log(dmc) }
            else { 6.2 * log(dmc) - 17.2 };
        wetted = max(43.43 * (5.6348 - log(280 * exp(-0.023 * dmc) + 1000 * net / (48.77 + slope * net))), 0);
    }
    wetted + 1.894e-4 * max(heat + 1.1, 0) * (100 - humidity) * day_length
}

private fn deep_moisture(dc) { 800 * exp(-dc / 400) }
private fn code_of_deep_moisture(moisture) { 400 * log(800 / moisture) }

private fn next_dc(dc, heat, rain, day_length) {
    let wetted = dc;
    if rain > 2.8 { wetted = max(code_of_deep_moisture(deep_moisture(dc) + 3.937 * (0.83 * rain - 1.27)), 0); }
    wetted + max(0.36 * max(heat + 2.8, 0) + day_length, 0) / 2
}

private fn initial_spread(ffmc, wind) {
    let moisture = litter_moisture(ffmc);
    19.1152 * exp(0.05039 * wind - 0.1386 * moisture) * (1 + moisture ** 5.31 / 4.93e7)
}

private fn build_up(dmc, dc) {
    if dmc == 0 { return 0.0; }
    let share = 0.8 * dc / (dmc + 0.4 * dc);
    if share >= 1 { share * dmc } else { max(dmc - (1 - share) * (0.92 + (0.0114 * dmc) ** 1.7), 0) }
}

private fn fire_weather(isi, bui) {
    let fuel = if bui <= 80 { 0.626 * bui ** 0.809 + 2 } else { 1000 / (25 + 108.64 * exp(-0.023 * bui)) };
    let intensity = 0.1 * isi * fuel;
    if intensity > 1 { exp(2.72 * (0.434 * log(intensity)) ** 0.647) } else { intensity }
}

private fn canadian(heat, rain, wind, humidity, months, season, lat, ffmc0, dmc0, dc0, overwintering, has_past) {
    let ffmc = ffmc0;
    let dmc = dmc0;
    let dc = dc0;
    let has_begun = has_past;
    let is_winter = false;
    let winter_rain = 0.0;
    let daily_dc = [];
    let daily_dmc = [];
    let daily_ffmc = [];
    let daily_isi = [];
    let daily_bui = [];
    let daily_fwi = [];
    for day in 0..heat.len() {
        let is_season = season[day] > 0;
        if season[day] == 0 {
            is_winter = true;
            winter_rain += fillna(rain[day], 0);
        } else if is_season && is_winter {
            ffmc = 85;
            dmc = 6;
            // Three quarters of autumn's moisture last, and as much of the winter's water soaks in.
            let spring = code_of_deep_moisture(0.75 * deep_moisture(dc) + 0.75 * 3.94 * winter_rain);
            dc = if overwintering && has_begun { max(spring, 15) } else { 15 };
            is_winter = false;
            winter_rain = 0;
        }
        let counts = is_season && !isnan(heat[day] + rain[day] + wind[day] + humidity[day] + lat);
        if counts {
            check_rain(rain[day]);
            if wind[day] < 0 { throw "a wind speed cannot be negative"; }
            has_begun = true;
            ffmc = next_ffmc(ffmc, heat[day], rain[day], wind[day], humidity[day]);
            dmc = next_dmc(dmc, heat[day], rain[day], humidity[day], duff_day_length(lat, months[day]));
            dc = next_dc(dc, heat[day], rain[day], drought_day_length(lat, months[day]));
        }
        let isi = initial_spread(ffmc, wind[day]);
        let bui = build_up(dmc, dc);
        daily_dc.push(if counts { dc });
        daily_dmc.push(if counts { dmc });
        daily_ffmc.push(if counts { ffmc });
        daily_isi.push(if counts { isi });
        daily_bui.push(if counts { bui });
        daily_fwi.push(if counts { fire_weather(isi, bui) });
    }
    #{dc: daily_dc, dmc: daily_dmc, ffmc: daily_ffmc, isi: daily_isi, bui: daily_bui, fwi: daily_fwi}
}

/// The Canadian Forest Fire Weather Index System, from the weather at noon and the rain of the 24 hours before. It is a
/// dataset of the drought code `dc`, duff moisture code `dmc`, fine fuel moisture code `ffmc`, initial spread index
/// `isi`, build-up index `bui` and fire weather index `fwi`. The options are `lat`, by default that of `tas`; `ffmc0`
/// (85), `dmc0` (6) and `dc0` (15), the codes on the day before the first; `season_mask`, such as `fire_season` gives,
/// outside which all are missing and after which they start anew; and `overwintering` (false), which carries the
/// drought code from one season to the next.
/// Also: fwi cffwis fire_weather_index drought_code duff_moisture_code fine_fuel_moisture_code initial_spread_index
/// build_up_index
/// Example: let day = |x| field([x], #{dims: ["time"], coords: #{time: ["1985-04-13"]}});
/// round(fire::cffwis_indices(day.call(17), day.call(0), day.call(25), day.call(42), #{lat: 45}).fwi.item(), 1) => 10.1
fn cffwis_indices(tas, pr, sfcWind, hurs, options) {
    let o = weather::settings(options, #{lat: (), ffmc0: 85, dmc0: 6, dc0: 15, season_mask: (), overwintering: false});
    if o.overwintering && o.season_mask == () { throw "overwintering needs a season_mask, such as fire_season(tas)"; }
    let heat = weather::daily(weather::celsius(tas));
    let time = heat.axis("time");
    let season = if o.season_mask == () { full_like(heat[time].month, 1) } else { weather::daily(o.season_mask) };
    let inputs = [
        heat, rain(pr), weather::daily(weather::plain(sfcWind, "km/h")), weather::daily(weather::percent(hurs)),
        heat[time].month, season.astype("float32"), weather::latitude(tas, o.lat),
        start(o.ffmc0, "1", 85, 101), start(o.dmc0, "1", 6, INF), start(o.dc0, "1", 15, INF),
        o.overwintering, "dc0" in options,
    ];
    apply(canadian, inputs, time).map(|index| index.assign_attrs(#{units: "1"}))
}
fn cffwis_indices(tas, pr, sfcWind, hurs) { cffwis_indices(tas, pr, sfcWind, hurs, #{}) }

private fn season(heat, warm, cold, days) {
    let is_open = false;
    let warm_days = 0;
    let cold_days = 0;
    let found = [];
    for day in 0..heat.len() {
        // The first day of the record is left out of the count, as in xclim.
        if day > days { is_open = (is_open || warm_days >= days) && cold_days < days; }
        found.push(is_open);
        warm_days = if heat[day] > warm { warm_days + 1 } else { 0 };
        cold_days = if heat[day] < cold { cold_days + 1 } else { 0 };
    }
    found
}

/// Whether each day is in the fire season of Wotton and Flannigan (1993). It opens after `temp_condition_days` (3) days
/// running above `temp_start_thresh` (12), and closes after as many below `temp_end_thresh` (5). These are the options.
/// Also: WF93
/// Example: fire::fire_season(field([15, 15, 15, 15, 15], #{dims: ["time"], coords: #{time: date_range("2020-05-01",
/// 5)}})).values() => [false, false, false, false, true]
fn fire_season(tas, options) {
    let o = weather::settings(options, #{temp_start_thresh: 12, temp_end_thresh: 5, temp_condition_days: 3});
    if o.temp_condition_days < 1 { throw "temp_condition_days must be 1 or more"; }
    let limits = [o.temp_start_thresh, o.temp_end_thresh].map(|limit| weather::celsius(field(quantity::parsed(limit))));
    let inputs = [weather::daily(weather::celsius(tas))] + limits + [o.temp_condition_days];
    apply(season, inputs, tas.axis("time")).rename("fire_season")
}
fn fire_season(tas) { fire_season(tas, #{}) }
