// Numbers and messages as people say them.
export const number = (value, digits = 2) => value.toLocaleString("en", { maximumFractionDigits: digits });

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function fileSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  const value = bytes / 1000 ** power;
  return `${number(value, value < 10 ? 1 : 0)}\u00a0${["bytes", "kB", "MB", "GB", "TB"][power]}`;
}

// 1:05.20, or 1:01:05.20. The command line reads the same form.
export function clock(seconds, digits = 2) {
  const scale = 10 ** digits;
  const ticks = Math.floor(seconds * scale + 1e-6);
  const minutes = Math.floor(ticks / scale / 60);
  const rest = ((ticks - minutes * 60 * scale) / scale).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return minutes < 60
    ? `${minutes}:${rest}`
    : `${Math.floor(minutes / 60)}:${`${minutes % 60}`.padStart(2, "0")}:${rest}`;
}

// Undefined for what is no time. The server then says what is wrong with it.
export function parseClock(text) {
  const seconds = text?.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
  return Number.isFinite(seconds) ? seconds : undefined;
}

export function duration(seconds) {
  if (seconds < 59.5) return `${number(seconds, seconds < 1 ? 2 : seconds < 10 ? 1 : 0)}\u00a0s`;
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return hours ? `${hours} h ${minutes} min` : `${minutes} min${whole % 60 ? ` ${whole % 60} s` : ""}`;
}

// No more exact than a guess deserves.
export function roughly(seconds) {
  if (seconds < 7.5) return "a few seconds";
  if (seconds < 55) return `about ${Math.round(seconds / 5) * 5} seconds`;
  if (seconds < 5400) return `about ${counted(Math.round(seconds / 60), "minute")}`;
  return `about ${number(seconds / 3600, seconds < 36000 ? 1 : 0)} hours`;
}

// A first word that is a name, of a file, a codec or dain itself, keeps its spelling.
export const capital = (text) =>
  text.replace(/^(?!dain\b)[a-z](?=[a-z]*(?:[ ,:]|$))/, (letter) => letter.toUpperCase());

export function sentence(text, name = "") {
  const begun = name && text.startsWith(name) ? text : capital(text);
  return /[.?!]$/.test(begun) ? begun : `${begun}.`;
}

const PRESENT = {
  converted: "convert",
  cropped: "crop",
  cut: "cut",
  dropped: "drop",
  kept: "keep",
  made: "make",
  replaced: "replace",
  shrank: "shrink",
};

// A notice says what a job did. Before the start, that is what it will do.
export function inFuture(notice) {
  return notice
    .replace(/^[a-z]+(?= )/, (verb) => (Object.hasOwn(PRESENT, verb) ? `dain will ${PRESENT[verb]}` : verb))
    .replace(/\b(?:was|were) (?=converted|deinterlaced|dropped|left out|bridged|filled|put )/g, "will be ");
}

export function withoutJargon(notice) {
  const colours = /^converted ((?:yuv|gbr|gray)\w* to \w+) for \S+ in (\w+)$/;
  if (colours.test(notice)) return notice.replace(colours, "converted the colours to a form that suits $2 ($1)");
  // A change of format is named three times. A term that is the same in all three tells nothing.
  return notice.replace(/ (?:yuv|gbr)\w+| BT\.\d+/g, (term) => (notice.split(term).length > 3 ? "" : term));
}

// The last two folders of a path.
export const shortPath = (path) => path.replace(/^.{4,}((?:[\\/][^\\/]+){2})$/, "…$1");
