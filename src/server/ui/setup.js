// How the instance is set up, and what is left to do about that.

import { h } from "./dom.js";
import { Action, buttons, card, empty, notes, success, table } from "./forms.js";
import { ask } from "./server.js";
import { when } from "./words.js";

const ADDRESSES = [["STAC catalog", "stac/catalog.json"], ["openEO and OGC API Processes", "./"], ["OpenAPI", "openapi.json"]];

export function setupView() {
  const [listing, checking] = [new Action(), new Action()];
  let isListed = false;

  return (overview) => {
    if (!isListed) queueMicrotask(() => listing.run(() => ask("leftovers")));
    isListed = true;
    const facts = [
      ["Area", [overview.area, overview.bbox && `west ${overview.bbox[0]}, south ${overview.bbox[1]}, east ${overview.bbox[2]}, north ${overview.bbox[3]}`].filter(Boolean).join(": ") || "None"],
      ["Coordinate system", overview.crs],
      ["DHIS2 servers", overview.dhis2.join(", ") || "None"],
      ...ADDRESSES.map(([name, path]) => [name, new URL(path, location.origin + location.pathname).href]),
    ];
    const scheduled = (entry, nth) => [nth, entry.dataset_id, `${entry.cron} (${entry.timezone})`, entry.next_check && when(entry.next_check)];
    return [
      h("h2", null, "Setup"),
      card(null, h("dl", null, facts.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))))),
      card("Scheduled syncs", overview.schedules.length > 0
        ? table(["Dataset", "Rule", "Next sync"], overview.schedules.map(scheduled))
        : empty("Nothing is scheduled. That takes a scheduler in the instance's config.")),
      card("Left to port", listing.state(), listing.result && [
        notes(listing.result.to_port) || empty("Nothing."),
        listing.result.unused.length > 0 && [h("h3", null, "Settings that do nothing here"), notes(listing.result.unused)]]),
      !overview.read_only && card("Check the config",
        buttons(checking.button("Look for mistakes", { onclick: () => checking.run(() => ask("check", { method: "POST" })) })),
        checking.state(), checking.result && success(checking.result.message)),
    ];
  };
}
