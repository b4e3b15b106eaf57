// The list of jobs, and one job's page.
import { badge, card, empty, html, meter, prose, table, tiles } from "./dom.js";
import { count, duration, moment, number } from "./format.js";
import { ganttChart, thinned } from "./gantt.js";

function progress(job) {
  const all = job.tasks || 1;
  return meter(["done", job.done / all], ["failed", job.failed / all], ["running", job.running / all]);
}

const percentEnded = (job) => `${Math.floor((100 * (job.done + job.failed)) / (job.tasks || 1))}%`;
const took = (job, now) => duration((job.finished ?? now) - job.created);

export function jobTable(jobs, { now, viewer }) {
  const link = (job, text) => html("a", { href: `#jobs/${job.id}` }, text);
  return table([
    ["Job", "", (job) => link(job, job.id)],
    viewer.admin && ["User", "wide", (job) => job.user],
    ["Command", "command", (job) => link(job, job.command)],
    ["State", "", (job) => badge(job.state)],
    ["Progress", "progress", (job) => [progress(job), percentEnded(job)]],
    ["Tasks", "number wide", (job) => number(job.tasks) + (job.open ? "+" : "")],
    ["Failed", "number wide", (job) => html("span", { class: job.failed ? "alarm" : "note" }, number(job.failed))],
    ["Time", "number wide", (job) => took(job, now)],
  ], jobs);
}

export async function jobsPage(get) {
  const answer = await get("jobs");
  return [card(answer.viewer.admin ? "Everyone's jobs" : "Your jobs", null,
    answer.jobs.length ? jobTable(answer.jobs.reverse(), answer) : empty("None yet. `fallow run` starts one."))];
}

function finishTile(job) {
  if (job.finished !== null) return ["Took", took(job), `until ${moment(job.finished)}`];
  if (job.seconds_left === null) return ["Time left", "–", "not known yet"];
  return ["Time left", duration(job.seconds_left),
    `80%: ${duration(job.seconds_left_low)} to ${duration(job.seconds_left_high)}`];
}

function chartCard(job) {
  const chart = thinned(job.chart);
  const { lanes, bars } = chart;
  const drawn = new Set(bars.map((bar) => bar[1])).size;
  const isGuess = job.finished === null && job.seconds_left === null;
  const nothing = job.finished === null ? "No task has run or is planned." : "No task ran to its end.";

  if (!bars.length) return card("Tasks over time", null, empty(nothing));
  return card("Tasks over time", [
    chart === job.chart ? "A row for each core." : `A row for each of ${lanes.length} cores, as a sample.`,
    drawn < job.tasks && `It has ${number(drawn)} of the ${count(job.tasks, "task")}.`,
    isGuess && "The bars' lengths are guesses.",
  ].filter(Boolean).join(" "), ganttChart(chart));
}

function failuresCard({ id, failed, failures }) {
  return failed > 0 && card(count(failed, "failure"),
    failed > failures.length && `The first ${failures.length}; \`fallow results ${id}\` lists all.`,
    failures.map(({ message, stderr }) =>
      html("div", { class: "failure" }, html("p", {}, message), stderr ? html("pre", {}, stderr) : null)));
}

export async function jobPage(get, id) {
  const job = await get(`jobs/${Number(id)}?utc_offset=${-60 * new Date().getTimezoneOffset()}`);
  return [
    card([`Job ${job.id} `, badge(job.state)], null,
      html("pre", {}, job.command),
      html("p", { class: "note" }, `Started by ${job.user} in ${job.folder}, ${moment(job.created)}`),
      progress(job),
      html("p", {}, prose(job.why[0].toUpperCase() + job.why.slice(1)))),
    tiles(
      ["Done", number(job.done), `of ${count(job.tasks, "task")}${job.open ? " so far" : ""}`],
      ["Running", number(job.running),
        `${number(job.tasks - job.done - job.failed - job.running)} ${job.finished === null ? "waiting" : "unfinished"}`],
      ["Failed", number(job.failed), job.failed ? "see below" : "none"],
      finishTile(job)),
    chartCard(job),
    failuresCard(job),
  ];
}
