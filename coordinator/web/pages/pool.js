// The front page: the pool now, its week, and the jobs under way.
import { hourChart } from "./charts.js";
import { card, empty, html, legend, tiles } from "./dom.js";
import { count, number, sum } from "./format.js";
import { jobTable } from "./jobs.js";
import { NO_MACHINES, byName } from "./machines.js";

const SHOWN_JOBS = 8;

export const WITHHELD = "With fewer than five shared machines, their forecasts would show their owners' habits, " +
  "so only admins see them.";

function weekCard({ start, machines, withheld, free_cores: values }, hasShared) {
  const title = "The week ahead";
  if (!machines) return card(title, null, empty(withheld && hasShared ? WITHHELD : "No machine has sent a forecast yet."));
  return card(title, `Cores that owners are expected to leave free, on ${count(machines, "machine")}.`,
    hourChart("Free cores over the coming week", start, [{ name: "free cores", kind: "online", values, filled: true }]));
}

function lookOf(machine) {
  if (machine.state !== "online" || !("running" in machine)) return machine.state;
  return machine.running ? "running" : "idle";
}

function machinesCard(machines) {
  if (!machines.length) return card("Machines", null, empty(NO_MACHINES));
  const counts = new Map();
  machines.forEach((machine) => counts.set(lookOf(machine), (counts.get(lookOf(machine)) ?? 0) + 1));
  return card("Machines", null,
    html("a", { class: "field", href: "#machines", "aria-label": "List the machines" }, machines.sort(byName).map((machine) =>
      html("i", { class: lookOf(machine), title: `${machine.name}: ${lookOf(machine)}` }))),
    legend([...counts].sort().map(([look, total]) =>
      [look, `${number(total)} ${look === "yielding" ? "yielding to owners" : look}`])));
}

export async function poolPage(get) {
  const [pool, { machines }, { jobs }] = await Promise.all([get("pool"), get("machines"), get("jobs")]);
  const { week } = pool;
  const open = jobs.filter((job) => job.finished === null).reverse();
  const left = sum(open.map((job) => job.tasks - job.done - job.failed));

  return [
    tiles(
      ["Machines connected", number(pool.connected), `of ${number(machines.length)} in the pool`],
      ["Cores free now", number(pool.free_cores), `of ${number(pool.cores)} connected`],
      ["Tasks running", number(pool.running), `${number(left)} left in ${pool.viewer.admin ? "all" : "your"} jobs`],
      ["Core-hours, next 24h", week.machines ? number(sum(week.free_cores.slice(0, 24))) : "–",
        week.machines ? `${number(sum(week.free_cores))} over the week` : "no forecast"]),
    weekCard(week, machines.some((machine) => !machine.personal)),
    machinesCard(machines),
    card("Jobs under way", open.length > SHOWN_JOBS && `The latest ${SHOWN_JOBS} of ${number(open.length)}.`,
      open.length ? jobTable(open.slice(0, SHOWN_JOBS), pool) : empty("None. `fallow run` starts one.")),
  ];
}
