// @ts-check
// The dialog that sends files to a rule's input folder.

import { credentials } from "./api.js";
import { make, part, show, typed } from "./dom.js";
import { prose, size } from "./words.js";

const uploadDialog = typed("upload", HTMLDialogElement);
const uploadFiles = typed("upload-files", HTMLInputElement);
const uploadButton = typed("upload-send", HTMLButtonElement);
let receiver = { name: "", largest: 0 };

/**
 * @param {{name: string, input: string[]}} rule
 * @param {number} largest
 */
export function offerUpload(rule, largest) {
  receiver = { name: rule.name, largest };
  show("upload-title", `Upload to ${rule.name}`);
  show("upload-takes", "It takes ", make("code", {}, rule.input.join(", ")), `, up to ${size(largest)}.`);
  typed("upload-form", HTMLFormElement).reset();
  if (!uploadButton.disabled) show("uploads");
  uploadDialog.showModal();
}

/**
 * Gives the agent's answer. This uses no `fetch`, which cannot tell how much it has sent.
 * @param {string[]} path
 * @param {File} file
 * @param {(sent: number) => void} progress
 * @returns {Promise<{path?: string, error?: string}>}
 */
function put(path, file, progress) {
  return new Promise((done) => {
    const request = new XMLHttpRequest();
    // With the slashes escaped too, the browser resolves no `..`.
    request.open("PUT", `drop/${encodeURIComponent(path[0])}/${encodeURIComponent(path.slice(1).join("/"))}`);
    request.responseType = "json";
    for (const [name, value] of Object.entries(credentials())) request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => progress(event.loaded);
    request.onloadend = () => done(request.response ?? {});
    request.send(file);
  });
}

async function sendAll() {
  const { name, largest } = receiver;
  const folders = typed("upload-folder", HTMLInputElement).value.trim().split(/[/\\]/).filter(Boolean);
  /** @type {Element[]} */
  const lines = [];
  const list = (/** @type {Element[]} */ ...more) =>
    show("uploads", ...[...lines, ...more].map((line) => line.cloneNode(true)));
  for (const file of [...(uploadFiles.files ?? [])]) {
    const progress = (/** @type {number} */ sent) =>
      list(make("li", {}, file.name, make("progress", { max: file.size || 1, value: sent })));
    progress(0);
    const { path, error = "the upload broke off" } =
      file.size > largest
        ? { error: `it is larger than ${size(largest)}; raise \`max-upload\` in \`[http]\`` }
        : await put([name, ...folders, file.name], file, progress);
    const outcome = path ? ["uploaded to ", make("code", {}, path)] : prose(error);
    lines.push(make(`li.note.${path ? "good" : "bad"}`, {}, `${file.name}: `, ...outcome));
    list();
  }
  uploadFiles.value = "";
}

part("upload-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  uploadButton.disabled = true;
  await sendAll().finally(() => (uploadButton.disabled = false));
  part("upload-close").focus();
});
part("upload-close").addEventListener("click", () => uploadDialog.close());
