// This follows viewer/viewer.js in the page's one script, and uses its functions.
const data = JSON.parse(element("data").textContent);

function showKeys() {
  const views = [element("left").value, element("right").value];
  element("flow-key").hidden = !views.includes("flow");
  element("depth-key").hidden = !views.includes("depth");
}

function showData(pictures) {
  for (const track of Object.values(data.tracks)) track.pictures = track.pictures.map((number) => pictures[number]);
  startViewer({ original: "Original", result: "Result", flow: "Flow", depth: "Depth" });
  showClip(data);
  element("views").addEventListener("change", showKeys);
}

document.title = `${data.originalName} · dain compare`;
element("original-name").textContent = data.originalName;
element("result-name").textContent = data.resultName;
element("rates").textContent = data.rates;
element("flow-text").textContent =
  `Flow to the next original frame. Hue is direction; white is still, and full colour is ${data.flowScale} pixels.`;
Promise.all(data.pictures.map(loadPicture)).then(showData, () => {
  element("status").textContent = "This page is damaged: a picture in it cannot be read.";
});
