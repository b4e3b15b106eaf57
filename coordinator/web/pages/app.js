// Logs in, shows the page that the address names, and keeps it fresh.
import { card, empty } from "./dom.js";
import { forecastsPage } from "./forecasts.js";
import { harvestPage } from "./harvest.js";
import { jobPage, jobsPage } from "./jobs.js";
import { machinesPage } from "./machines.js";
import { poolPage } from "./pool.js";

const REFRESH_MS = 5000;
const RESIZE_MS = 150;
const PAGES = new Map([["pool", poolPage], ["jobs", jobsPage], ["machines", machinesPage], ["harvest", harvestPage],
  ["forecasts", forecastsPage]]);

const main = document.querySelector("main");
const [account, viewer, logout, trouble] =
  ["account", "viewer", "logout", "trouble"].map((id) => document.getElementById(id));
let timer;
let latestTurn = 0;

class Refusal extends Error {
  constructor(status, text) {
    super(text);
    this.needsLogin = status === 401;
  }
}

async function ask(path, options) {
  const response = await fetch(`api/${path}`, options);
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

async function get(path) {
  const answer = await ask(path);
  viewer.textContent = answer.viewer.name + (answer.viewer.admin ? " (admin)" : "");
  account.hidden = false;
  return answer;
}

async function contentOf(name, argument) {
  if (name === "login") {
    history.replaceState(null, "", "#pool");
    await ask("login", { method: "POST", headers: { Authorization: `Bearer ${encodeURIComponent(argument)}` } });
  }
  return name === "jobs" && argument ? jobPage(get, argument) : (PAGES.get(name) ?? poolPage)(get);
}

function markPage(name) {
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.hash === `#${PAGES.has(name) ? name : "pool"}`;
    link.setAttribute("aria-current", isCurrent ? "page" : "false");
    if (isCurrent) document.title = `${link.textContent} · fallow`;
  }
}

function showLater(action, delayMs) {
  clearTimeout(timer);
  timer = setTimeout(action, delayMs);
}

async function show() {
  const turn = ++latestTurn;
  const [name, argument] = location.hash.slice(1).split("/");
  let content = null;
  let failure = null;

  markPage(name);
  try {
    content = await contentOf(name, argument);
  } catch (error) {
    failure = error;
  }
  if (turn !== latestTurn) return;

  if (failure instanceof Refusal) {
    content = [card(failure.needsLogin ? "Log in" : "Not found", null, empty(failure.message))];
    account.hidden = failure.needsLogin;
  }
  trouble.hidden = content !== null;
  trouble.textContent = content ? "" : `This page is not up to date (${failure.message}). Trying again.`;
  if (content) {
    main.replaceChildren(...content.filter(Boolean));
    main.dataset.page = location.hash;
  }
  showLater(refresh, REFRESH_MS);
}

// Not while nobody looks, nor from under what they have selected or are tabbing through.
function refresh() {
  const isInUse = !getSelection().isCollapsed || main.querySelector(":focus-visible");
  if (document.hidden || isInUse) showLater(refresh, REFRESH_MS);
  else show();
}

logout.addEventListener("click", () => fetch("api/logout", { method: "POST" }).finally(show));
addEventListener("hashchange", () => show().then(() => scrollTo(0, 0)));
addEventListener("resize", () => showLater(show, RESIZE_MS));
document.addEventListener("visibilitychange", refresh);
show();
