// All datasets: those with data, and those that can be added.

import { h } from "./dom.js";
import { Action, card, empty, success, table } from "./forms.js";
import { startJob } from "./server.js";
import { badges, capital, counted, nameOf, span, when } from "./words.js";

const link = (dataset) => [h("a", { href: `#/datasets/${dataset.dataset_id}` }, nameOf(dataset)), h("small", null, dataset.dataset_id)];
const ORIGINS = { maker: "Made from another dataset", process: "Made by a process" };

export function datasetsView() {
  const syncing = new Action();

  async function syncAll(datasets) {
    // Sources first, since a derived dataset is made from them.
    const ordered = [...datasets].sort((a, b) => (b.origin === "source") - (a.origin === "source"));
    for (const { dataset_id: id } of ordered) await startJob(`sync/${id}`, {});
    return ordered.length;
  }

  return (overview) => {
    const held = overview.datasets.filter((dataset) => dataset.extent || dataset.problem);
    const offered = overview.datasets.filter((dataset) => !held.includes(dataset));
    const syncable = held.filter((dataset) => dataset.extent && !dataset.is_static && dataset.origin !== "unported");
    const canSync = syncable.length > 0 && !overview.read_only;
    const heldRow = (dataset) => [
      dataset.dataset_id, link(dataset), capital(dataset.period_type ?? "unknown"),
      dataset.extent && dataset.period_type !== "climatology" ? span(dataset.extent.temporal) : "–",
      dataset.last_updated ? when(dataset.last_updated) : "–", badges(dataset, overview),
    ];
    const offeredRow = (dataset) => [
      dataset.dataset_id, link(dataset), capital(dataset.period_type),
      [dataset.source ?? ORIGINS[dataset.origin] ?? "This instance's own plugin", " ", badges(dataset, overview)],
    ];
    return [
      h("div", { class: "heading" }, h("h2", null, "Datasets"),
        canSync && syncing.button("Sync all", { class: "main", onclick: () => syncing.run(() => syncAll(syncable)) })),
      syncing.state(),
      syncing.result && success(`Started ${counted(syncing.result, "sync")}. `, h("a", { href: "#/jobs" }, "See how they go"), "."),
      card(null, held.length > 0
        ? table(["Dataset", "Period", "Covers", "Last updated", "State"], held.map(heldRow))
        : empty("No dataset has data yet. Choose one below to fetch it.")),
      offered.length > 0 && [h("h2", null, "Not fetched yet"), card(null, table(["Dataset", "Period", "Source"], offered.map(offeredRow)))],
    ];
  };
}
