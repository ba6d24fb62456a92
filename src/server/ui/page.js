// The frame of the page: signing in, choosing a view, and keeping it current.

import { datasetView } from "./dataset.js";
import { datasetsView } from "./datasets.js";
import { districtsView } from "./districts.js";
import { h, patch, place } from "./dom.js";
import { exportView } from "./export.js";
import { Action, buttons, card, input } from "./forms.js";
import { depth, jobsView } from "./jobs.js";
import { processesView } from "./processes.js";
import { ask, hasToken, setToken } from "./server.js";
import { setupView } from "./setup.js";
import { badge, isActive } from "./words.js";

const REFRESH_MILLISECONDS = 2000;
const SECTIONS = {
  datasets: ["Datasets", datasetsView], export: ["Export", exportView], districts: ["Districts", districtsView],
  processes: ["Processes", processesView], jobs: ["Activity", jobsView], setup: ["Setup", setupView],
};

const signingIn = new Action();
let name = "Climate service";
let overview = null;
let heardAt = null;
let trouble = null;
let mustSignIn = false;
let section;
let view;
let timer;
let newest = 0;

function openView() {
  const [first, id] = place().path.split("/");
  section = Object.hasOwn(SECTIONS, first) ? first : "datasets";
  view = { key: location.hash, show: section === "datasets" && id ? datasetView(id) : SECTIONS[section][1]() };
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++newest;
  const answer = await ask(`overview?jobs=${depth.jobs}`, { seconds: 10 }).catch((failure) => failure);
  if (mine !== newest) return;
  mustSignIn = answer.status === 401;
  trouble = answer instanceof Error && !mustSignIn ? answer.message : null;
  if (mustSignIn) {
    if (hasToken()) signingIn.failure = "The server no longer takes your token. Sign in again.";
    setToken(null);
    overview = null;
  } else {
    if (!trouble) [overview, heardAt, name] = [answer, new Date(), answer.name];
    timer = setTimeout(refresh, REFRESH_MILLISECONDS);
  }
  draw();
}

async function signIn({ token }) {
  const wrong = new Error("That is not this server's token. Check it, and try again.");
  if (!/^[!-~]+$/.test(token ?? "")) throw wrong;
  await ask("districts", { token, seconds: 10 }).catch((failure) => Promise.reject(failure.status === 401 ? wrong : failure));
  setToken(token);
  openView();
  await refresh();
}

function signOut() {
  setToken(null);
  overview = null;
  mustSignIn = true;
  draw();
  refresh();
}

const signInForm = () => h("div", { class: "narrow" }, card("Sign in", signingIn.form(
  signIn,
  input("Token", "token", { type: "password", required: true, autofocus: true, autocomplete: "current-password", hint: "Whoever set up this server has it." }),
  buttons(signingIn.button("Sign in", { type: "submit", class: "main" })),
  signingIn.state(),
)));

function navigation() {
  const active = overview.jobs.filter(isActive).length;
  const link = ([key, [title]]) =>
    h("a", { href: `#/${key}`, "aria-current": key === section && "page" }, title, key === "jobs" && active > 0 && badge("busy", active));
  return h("nav", { "aria-label": "Sections" }, Object.entries(SECTIONS).map(link));
}

function draw() {
  document.title = name;
  const since = overview && ` What you see is from ${heardAt.toLocaleTimeString("en-GB")}.`;
  patch(document.getElementById("page"), [
    trouble && h("p", { class: "offline", role: "alert" }, h("strong", null, trouble), since, " The page keeps trying."),
    h("header", null, h("div", { class: "column" },
      h("div", { class: "title" },
        h("h1", null, name),
        overview?.read_only && badge("plain", "Read-only"),
        overview?.needs_token && h("button", { type: "button", onclick: signOut }, "Sign out")),
      overview && navigation())),
    h("main", { key: `${view.key} ${mustSignIn}`, class: trouble ? "column outdated" : "column", tabindex: -1 },
      mustSignIn ? signInForm() : overview ? view.show(overview) : !trouble && h("p", { class: "waiting" }, "Loading…")),
  ]);
}

addEventListener("redraw", draw);
addEventListener("refresh", refresh);
addEventListener("hashchange", () => {
  openView();
  draw();
  document.querySelector("main").focus({ preventScroll: true });
  scrollTo(0, 0);
});
openView();
draw();
refresh();
ask("./").then(({ title }) => { name = title; draw(); }, () => {});
