// What the page knows. Modules tell each other of a change by its topic.
import { call } from "./api.js";

export const state = {
  fields: [], // The options of `dain interpolate`.
  formats: {},
  suffixes: [], // Of the files that dain looks for in a folder.
  preferences: null, // { purpose, options, format, folder }, which count for every clip.
  clips: new Map(),
  jobs: new Map(),
  clip: null, // The one that is open. Its `options` count for it alone.
};

const topics = new EventTarget();
export const on = (topic, listener) => topics.addEventListener(topic, (event) => listener(event.detail));
export const tell = (topic, detail) => topics.dispatchEvent(new CustomEvent(topic, { detail }));

export const field = (name) => state.fields.find((each) => each.name === name);

export const chosenOptions = () => ({ ...state.preferences.options, ...state.clip?.options });

// What the server needs to know to plan a job on the open clip.
export const jobRequest = () => ({ clip: state.clip.id, options: state.clip.options, preferences: state.preferences });

let saving = Promise.resolve();
export const saved = () => saving;

// One at a time, so that an earlier change cannot overtake a later one.
function save(name, body) {
  saving = saving.then(() => call(name, body)).catch((error) => tell("trouble", error));
  tell("settings");
}

// An empty value takes its option away.
const merged = (options, changes) =>
  Object.fromEntries(Object.entries({ ...options, ...changes }).filter(([, value]) => value));

export function setPreferences(changes) {
  const options = merged(state.preferences.options, changes.options);
  state.preferences = { ...state.preferences, ...changes, options };
  save("preferences", { preferences: state.preferences });
}

export function setClipOptions(changes) {
  state.clip.options = merged(state.clip.options, changes);
  save("clips/options", { clip: state.clip.id, options: state.clip.options });
}
