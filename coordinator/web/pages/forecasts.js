// How good the forecasts have been: the pool's against what came, and the machines' own scores.
import { hourChart } from "./charts.js";
import { card, empty, legend, tiles } from "./dom.js";
import { HOUR, count, number, percent, sum } from "./format.js";
import { WITHHELD } from "./pool.js";

const LEAST_HOURS = 48;

// The mean miss over the hours that have both figures, as a share of the mean that came.
function missTile(label, said, came) {
  const hours = [...came.keys()].filter((hour) => said[hour] !== null && came[hour] !== null);
  const miss = sum(hours.map((hour) => Math.abs(said[hour] - came[hour])));
  const total = sum(hours.map((hour) => came[hour]));

  if (!total) return [label, "–", "none has come due"];
  return [label, percent(miss / total), `${count(miss / hours.length, "core")}, over ${count(hours.length, "hour")}`];
}

function recordCard({ start, withheld, free_cores: came, hour_ahead: hourAhead, day_ahead: dayAhead }) {
  const title = "Forecast, and what came";
  const known = came.findIndex((cores) => cores !== null);
  if (known < 0) return card(title, null, empty(withheld ? WITHHELD : "The record starts with the first shared machine."));

  const first = Math.min(known, came.length - LEAST_HOURS);
  const series = [
    { name: "cores that were free", kind: "online", values: came.slice(first), filled: true },
    { name: "forecast an hour ahead", kind: "series-1", values: hourAhead.slice(first) },
    { name: "a day ahead", kind: "series-2", values: dayAhead.slice(first) },
  ];
  return card(title, "All shared machines together, hour by hour.",
    hourChart(title, start + first * HOUR, series), legend(series.map(({ kind, name }) => [kind, name])));
}

export async function forecastsPage(get) {
  const record = await get("forecasts");
  const scored = (label, figure, detail) =>
    (record.scored_machines ? [label, figure, detail] : [label, "–", "no machine has scored yet"]);

  return [
    tiles(
      missTile("Pool's miss, 1h ahead", record.hour_ahead, record.free_cores),
      missTile("Pool's miss, 24h ahead", record.day_ahead, record.free_cores),
      scored("One machine's miss", percent(record.free_share_error), "of its cores, up to 12h ahead"),
      scored("Staying on: Brier score", number(record.up_brier_score), "0 is perfect, 0.25 a coin")),
    recordCard(record),
  ];
}
