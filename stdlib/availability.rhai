//! The built-in availability functions of dataset templates. Their settings are beside them, in `sync.availability`.

fn lagged_latest_available(template, requested_end) {
    let settings = template["sync"].availability;
    if "lag_hours" in settings {
        now() - `${settings.lag_hours}h`
    } else if "lag_days" in settings {
        now() - `${settings.lag_days}D`
    } else if "latest_year_offset" in settings {
        `${now().year - settings.latest_year_offset}`
    } else {
        requested_end
    }
}

// CHIRPS publishes a whole month some three weeks after its end, and preliminary days as they come.
fn chirps3_daily_latest_available(template, requested_end) {
    let params = (template.ingestion.get("default_params") ?? #{}) + (template.ingestion.get("params") ?? #{});
    if params.get("stage") == "prelim" { return requested_end; }
    let settled = now().day > (template["sync"].availability.get("complete_month_after_day") ?? 20);
    period_id(period_start(now(), "monthly").add_months(if settled { -1 } else { -2 }), "monthly")
}

fn worldpop_release_latest_available(template, requested_end) {
    let settings = template["sync"].availability;
    if settings.get("allow_future") == true {
        requested_end
    } else if "latest_year" in settings {
        `${settings.latest_year}`
    } else {
        lagged_latest_available(template, requested_end)
    }
}
