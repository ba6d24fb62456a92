// How times, numbers and states are put.

import { h } from "./dom.js";

export const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const figure = (value, digits = 4) => String(Number(value.toPrecision(digits)));
export const whole = (text) => h("span", { class: "whole" }, text);
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

// The server's times are UTC, with or without a mark.
export const instant = (text) => new Date(/Z|[+-]\d\d:\d\d$/.test(text) ? text : `${text}Z`);

export function when(text) {
  const options = { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit" };
  return h("time", { class: "whole", datetime: instant(text).toISOString() }, instant(text).toLocaleString("en-GB", options));
}

export const span = ({ start, end }) => (start === end ? whole(start) : [whole(start), " to ", whole(end)]);

const PERIODS = {
  hourly: ["hour", "2024-01-31T06"], daily: ["day", "2024-01-31"], dekadal: ["dekad", "2024-01-21"], weekly: ["week", "2024-W05"],
  monthly: ["month", "2024-01"], quarterly: ["quarter", "2024-Q1"], yearly: ["year", "2024"],
};
export const periodName = (dataset) => PERIODS[dataset.period_type]?.[0] ?? "period";
export const periodExample = (dataset) => PERIODS[dataset.period_type]?.[1] ?? "2024-01-31";
export const nameOf = (dataset) => dataset.dataset_name ?? dataset.dataset_id;
export const isPublished = (dataset) => dataset.publication?.status === "published";
export const isActive = (job) => ["accepted", "running", "retrying"].includes(job.status);

// All that is amiss with a dataset, or else that it is fine.
export function badges(dataset, overview) {
  const attempt = dataset.last_attempt;
  const isBusy = attempt?.status === "running" || overview.jobs.some((job) => job.datasetID === dataset.dataset_id && isActive(job));
  const amiss = [
    dataset.problem && badge("bad", "Cannot be read"),
    dataset.damage && badge("bad", "Damaged"),
    attempt?.is_overdue && badge("warn", "The source is behind"),
    attempt?.status === "failed" && attempt.action !== "verification" && badge("bad", `Last ${attempt.action === "ingestion" ? "fetch" : attempt.action} failed`),
    dataset.missing_periods > 0 && badge("warn", `${counted(dataset.missing_periods, periodName(dataset))} missing`),
    dataset.stale && badge("warn", "Its source has changed"),
    dataset.origin === "unported" && badge("warn", "Plugin not ported"),
  ].filter(Boolean);
  return [
    isBusy && badge("busy", "Working"),
    amiss.length === 0 && dataset.extent ? badge("good", "No gaps") : amiss,
    dataset.extent && !isPublished(dataset) && badge("plain", "Not published"),
  ];
}
