// Every option of `dain interpolate`, as the server lists them.
import { $, make } from "./dom.js";
import { namesOnThePanel } from "./purposes.js";
import { chosenOptions, on, setClipOptions, setPreferences, state } from "./state.js";
import { PART } from "./timeline.js";
import { capital } from "./words.js";

const controlOf = (name) => $(`option-${name}`);

// A part, a length, and whatever else one clip has for itself, must not spread to the next clip.
function set(name, value) {
  if ([...PART, "seconds"].includes(name) || name in state.clip.options) setClipOptions({ [name]: value });
  else setPreferences({ options: { [name]: value } });
}

function control({ name, kind, choices }) {
  const common = {
    id: `option-${name}`,
    onchange: ({ target }) => set(name, kind === "switch" ? target.checked : target.value.trim()),
  };
  if (kind === "switch") return make("input", { ...common, type: "checkbox" });
  if (kind === "menu")
    return make("select", common, new Option("Default", ""), ...choices.map((choice) => new Option(choice)));
  const text = { ...common, placeholder: "Default", spellcheck: false, autocomplete: "off" };
  return kind === "lines"
    ? make("textarea", { ...text, rows: 2, placeholder: "One on each line" })
    : make("input", { ...text, type: "text" });
}

function row(field) {
  const words = field.name.split("-").map((word) => (/[aeiouy]/.test(word) ? word : word.toUpperCase())); // FPS and CRF.
  const title = make("span", { className: "name" }, capital(words.join(" ")), " ", make("code", {}, `--${field.name}`));
  return make(
    "label",
    { className: "field" },
    make("span", {}, title, make("span", { className: "muted" }, capital(field.help))),
    control(field),
  );
}

const hiddenChanges = () =>
  Object.keys(chosenOptions()).filter((name) => ![...PART, ...namesOnThePanel()].includes(name));

function show() {
  const options = chosenOptions();
  for (const { name, kind } of state.fields) {
    if (kind === "switch") controlOf(name).checked = Boolean(options[name]);
    else controlOf(name).value = options[name] ?? "";
  }
  // They are remembered, so they must not work unseen.
  const count = hiddenChanges().length;
  Object.assign($("more-badge"), { hidden: !count, textContent: `${count} changed` });
  $("reset-options").hidden = !count;
}

function reset() {
  const options = Object.fromEntries(hiddenChanges().map((name) => [name, ""]));
  setClipOptions(options);
  setPreferences({ options });
}

export function findOption(name) {
  $("more").open = true;
  controlOf(name).scrollIntoView({ block: "center" });
  controlOf(name).focus();
}

export function startMoreOptions() {
  for (const [group, fields] of Map.groupBy(state.fields, (field) => field.group)) {
    $("fields").append(make("fieldset", {}, make("legend", {}, capital(group)), ...fields.map(row)));
  }
  $("reset-options").onclick = reset;
  on("settings", show);
  on("clip", show);
}
