// Every machine that the visitor may use.
import { badge, card, empty, meter, table } from "./dom.js";
import { count, number, percent, size } from "./format.js";

export const NO_MACHINES = "The pool has no machines yet. Its admin adds one with `fallow-agentd --join TOKEN`.";

const collator = new Intl.Collator("en", { numeric: true });
export const byName = (a, b) => collator.compare(a.name, b.name);

export async function machinesPage(get) {
  const { machines, viewer } = await get("machines");
  const hasHabits = machines.some((machine) => "free_cores" in machine);
  const ifKnown = (key, spell) => (machine) => (key in machine ? spell(machine[key]) : "–");

  if (!machines.length) return [card("Machines", null, empty(NO_MACHINES))];
  return [card(count(machines.length, "machine"),
    `Speed is a core's over the reference core's.${viewer.admin ? "" : " Only admins see how owners use theirs."}`,
    table([
      ["Name", "name", (machine) => machine.name + (machine.personal ? " (personal)" : machine.pool ? " (pool)" : "")],
      ["State", "", (machine) => badge(machine.state)],
      ["Cores", "number", (machine) => number(machine.cores)],
      hasHabits && ["Free", "number", ifKnown("free_cores", number)],
      hasHabits && ["Tasks", "number wide", ifKnown("running", number)],
      hasHabits && ["Free, next 24h", "progress wide",
        ifKnown("free_next_day", (share) => [meter(["online", share]), percent(share)])],
      ["Speed", "number wide", (machine) => machine.index.toFixed(2)],
      ["Memory", "number wide", (machine) => size(machine.memory_bytes)],
      ["System", "wide", (machine) => machine.system],
    ], machines.sort(byName)))];
}
