// Numbers and times, spelled for people, in the browser's time zone.

export const HOUR = 3600;
export const DAY = 86400;

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const number = (value) => (Math.abs(value) < 10 ? small : whole).format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${number(100 * share)}%`;
export const size = (bytes) => `${number(bytes / 2 ** 30)} GiB`;

export function duration(seconds) {
  const round = Math.round(Math.max(seconds, 0));
  const pair = (large, largeUnit, rest, restUnit) =>
    `${Math.floor(round / large)}${largeUnit} ${Math.floor((round % large) / rest)}${restUnit}`;
  if (seconds < 10) return `${Math.max(seconds, 0).toFixed(1)}s`;
  if (round < 60) return `${round}s`;
  if (round < HOUR) return pair(60, "m", 1, "s");
  return round < DAY ? pair(HOUR, "h", 60, "m") : pair(DAY, "d", HOUR, "h");
}

function dateFormat(options) {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (unix) => format.format(1000 * unix);
}

export const moment = dateFormat({ weekday: "short", day: "numeric", month: "short", hour: "2-digit",
  minute: "2-digit" });
export const weekday = dateFormat({ weekday: "short" });
export const weekdayAndDate = dateFormat({ weekday: "short", day: "numeric" });
export const utcDate = dateFormat({ day: "numeric", month: "short", timeZone: "UTC" });
