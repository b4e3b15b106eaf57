// Core-hours by user.
import { columnChart } from "./charts.js";
import { card, empty, legend, meter, table, tiles } from "./dom.js";
import { DAY, HOUR, number, percent, sum, utcDate } from "./format.js";

const COLOURS = 5;

const recentHours = (user, days) => sum(user.days.slice(-days)) / HOUR;

// The busiest users each have a colour, and the rest share one.
function seriesOf(users) {
  const series = (name, kind, some) =>
    ({ name, kind, values: some[0].days.map((_, day) => sum(some.map((user) => user.days[day])) / HOUR) });
  const own = users.slice(0, COLOURS).map((user, place) => series(user.user, `series-${place}`, [user]));
  return users.length > COLOURS ? [...own, series("others", "offline", users.slice(COLOURS))] : own;
}

export async function harvestPage(get) {
  const { start, users, viewer } = await get("harvest");
  if (!users.length) return [card("Core-hours harvested", null, empty("None yet. They count once a task has ended."))];

  const days = users[0].days.length;
  const allSeconds = sum(users.map((user) => user.core_seconds));
  const recent = (span) => number(sum(users.map((user) => recentHours(user, span))));
  const shareOf = (user) => user.core_seconds / (allSeconds || 1);
  const series = seriesOf(users.sort((a, b) => recentHours(b, days) - recentHours(a, days)));

  return [
    tiles(
      ["Today", recent(1), "core-hours"], ["Last 7 days", recent(7), "core-hours"],
      [`Last ${days} days`, recent(days), "core-hours"], ["In all", number(allSeconds / HOUR), "core-hours"]),
    card(viewer.admin ? "Core-hours a day" : "Your core-hours a day", "A task counts on the day that it ends, in UTC.",
      columnChart("Core-hours a day", users[0].days.map((_, day) => utcDate(start + day * DAY)), series),
      legend(series.map(({ kind, name }) => [kind, name]))),
    card("By user", null, table([
      ["User", "name", (user) => user.user],
      ["Today", "number wide", (user) => number(recentHours(user, 1))],
      ["7 days", "number", (user) => number(recentHours(user, 7))],
      ["In all", "number", (user) => number(user.core_seconds / HOUR)],
      ["Tasks", "number", (user) => number(user.tasks)],
      viewer.admin && ["Share of all", "progress wide", (user) => [meter(["online", shareOf(user)]), percent(shareOf(user))]],
    ], users)),
  ];
}
