// Says what dain runs on, and what keeps a graphics card idle.
import { stream } from "./api.js";
import { $, button, copyButton, make } from "./dom.js";
import { showBanner } from "./notes.js";
import { sentence } from "./words.js";

function explain(fault) {
  const [cause, command] = fault.split(/(?<=run): /);
  if (!command) return [make("p", {}, sentence(fault))];
  const copy = copyButton(button("Copy"), () => command);
  return [
    make("p", {}, sentence(`${cause} this in a terminal while dain is closed`)),
    make("div", { className: "actions" }, make("pre", {}, command), copy),
  ];
}

export async function showMachine() {
  for await (const { device, card, faults, withoutKernels } of stream("machine")) {
    if (device) $("device").textContent = `Running on ${card ?? "the processor"}`;
    if (faults?.length) {
      const title = card
        ? "One of your graphics cards is not being used"
        : "Your graphics card is not being used, so dain is much slower than it could be";
      showBanner("card", "caution", [make("strong", {}, title), ...faults.flatMap(explain)]);
    }
    if (withoutKernels) {
      const title = make("strong", {}, "dain cannot use its fastest code here, so it is slower than it could be");
      showBanner("kernels", "caution", [title, make("p", {}, sentence(withoutKernels))]);
    }
  }
}
