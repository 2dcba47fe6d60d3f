// Notices, errors with their cures, and the banners at the top of the page.
import { $, button, icon, make } from "./dom.js";
import { field } from "./state.js";
import { capital, sentence, withoutJargon } from "./words.js";

// The tone is "", "caution" or "bad".
export const note = (tone, ...content) =>
  make("div", { className: `note ${tone}` }, icon(tone ? "warning" : "info"), make("div", {}, ...content));

export function noticeList(texts, name) {
  return note("caution", make("ul", {}, ...texts.map((text) => make("li", {}, sentence(withoutJargon(text), name)))));
}

// A message may end by naming a switch that would cure it. That part becomes a button.
export function errorNote(message, name, { turnOn, findOption }) {
  const [, cause, flag] = message.match(/^(.*); --([a-z-]+) [^;]*$/s) ?? [];
  if (field(flag)?.kind === "switch") {
    return note(
      "bad",
      make("p", {}, sentence(cause, name)),
      button(capital(field(flag).help), () => turnOn(flag)),
    );
  }
  // The app never overwrites.
  if (/; .*--overwrite/.test(message)) message = `${message.split("; ")[0]}. Discard this job, then start a new one`;
  const named = [...message.matchAll(/--([a-z-]+)/g)].map((match) => match[1]).find(field);
  const link = named && findOption && button("Show that option", () => findOption(named), "link");
  return note("bad", make("p", {}, sentence(message, name)), link);
}

// A new banner takes the place of an older one with the same key.
export function showBanner(key, tone, content, action = button("Dismiss", () => hideBanner(key), "quiet")) {
  hideBanner(key);
  const banner = Object.assign(note(tone, ...content), { id: `banner-${key}` });
  banner.append(action ?? "");
  $("banners").append(banner);
}

export const hideBanner = (key) => $(`banner-${key}`)?.remove();

export function showTrouble(error) {
  showBanner("trouble", "bad", [make("p", {}, sentence(error.message))]);
  $("banner-trouble").scrollIntoView({ block: "nearest" });
}
