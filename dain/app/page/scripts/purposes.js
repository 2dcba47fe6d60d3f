// The few choices that most people need. Each one only sets options, which More options shows too.
import { $, icon, make } from "./dom.js";
import { chosenOptions, field, on, setClipOptions, setPreferences, state } from "./state.js";

const RATE = {
  title: "Frames a second",
  choices: [
    ["Double", { factor: "2" }],
    ["60", { fps: "60" }],
    ["120", { fps: "120" }],
  ],
  other: "fps",
};
const SLOWNESS = {
  title: "How many times slower",
  choices: [
    ["2×", { slow: "2" }],
    ["4×", { slow: "4" }],
    ["8×", { slow: "8" }],
  ],
  other: "slow",
};
const LENGTH = {
  choices: [
    ["Auto", {}],
    ["2", { seconds: "2" }],
    ["5", { seconds: "5" }],
  ],
  other: "seconds",
};
const FEW_PHOTOS = 10;
const PURPOSES = {
  smoother: { label: "Smoother", hint: "More frames, at the same speed", amount: RATE, options: {} },
  slow: { label: "Slow motion", hint: "Slower, without the stutter", amount: SLOWNESS, options: {} },
  animation: { label: "Animation", hint: "For cartoons that repeat drawings", amount: RATE, options: { dedup: true } },
  loop: { label: "Loop", hint: "The end flows into the start", amount: RATE, options: { loop: true } },
};

const namesOf = (amount) => [...new Set(amount.choices.flatMap(([, options]) => Object.keys(options)))];
const cleared = (names) => Object.fromEntries(names.map((name) => [name, ""]));
const purpose = () => PURPOSES[state.preferences.purpose];

// The options that this panel shows, so that nothing else need count them.
export const namesOnThePanel = () => [...namesOf(purpose().amount), ...Object.keys(purpose().options), LENGTH.other];

// At a film's pace, a few photos would be over in a blink.
export function suggestLength(photos) {
  if (photos <= FEW_PHOTOS && field(LENGTH.other) && !chosenOptions().seconds) setClipOptions(LENGTH.choices[1][1]);
}

function setPurpose(name) {
  const [before, after] = [purpose(), PURPOSES[name]];
  const amount =
    before?.amount === after.amount
      ? {}
      : { ...cleared([RATE, SLOWNESS].flatMap(namesOf)), ...after.amount.choices[0][1] };
  setPreferences({
    purpose: name,
    options: { ...cleared(Object.keys(before?.options ?? {})), ...amount, ...after.options },
  });
}

const radio = (name, value, onchange, ...content) =>
  make("label", { className: "choice" }, make("input", { type: "radio", name, value, onchange }), ...content);

// A row of usual values, and a box for any other.
function showSegments(row, amount, set) {
  const choose = (options) => set({ ...cleared(namesOf(amount)), ...options });
  if (row.dataset.other !== amount.other) {
    row.dataset.other = amount.other;
    const onchange = ({ target }) =>
      choose(target.value.trim() ? { [amount.other]: target.value.trim() } : amount.choices[0][1]);
    row.replaceChildren(
      ...amount.choices.map(([label, options]) => radio(row.id, label, () => choose(options), label)),
      make("input", {
        type: "text",
        placeholder: "Other",
        ariaLabel: "Another number",
        inputMode: "decimal",
        onchange,
      }),
    );
  }
  const options = chosenOptions();
  const index = amount.choices.findIndex(([, choice]) =>
    namesOf(amount).every((name) => choice[name] === options[name]),
  );
  row.querySelectorAll("[type=radio]").forEach((each, place) => (each.checked = place === index));
  row.lastChild.value = index < 0 ? (options[amount.other] ?? "") : "";
}

function show() {
  $("purposes").querySelector(`[value=${state.preferences.purpose}]`).checked = true;
  $("amount-title").textContent = purpose().amount.title;
  showSegments($("amounts"), purpose().amount, (options) => setPreferences({ options }));
  $("amount").hidden = Boolean(state.clip?.options.seconds);
  $("length").hidden = !(state.clip?.kind === "photos" && field(LENGTH.other));
  showSegments($("lengths"), LENGTH, setClipOptions);
}

export function startPurposes() {
  const card = ([name, { label, hint }]) =>
    Object.assign(
      radio("purpose", name, () => setPurpose(name), icon(name), label, make("small", {}, hint)),
      { title: hint },
    );
  $("purposes").append(...Object.entries(PURPOSES).map(card));
  if (!purpose()) setPurpose("smoother");
  on("settings", show);
  on("clip", show);
}
