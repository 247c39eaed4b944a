// @ts-check
// Signing in and out, and starting the parts of the page.

import { credentials, session, setToken } from "./api.js";
import { chartPoller } from "./chart.js";
import { part, show, typed } from "./dom.js";
import { runPoller } from "./run.js";
import { runsPoller } from "./runs.js";
import { statusPoller } from "./status.js";

const tokenField = typed("token", HTMLInputElement);

async function enter() {
  part("sign-in").hidden = true;
  await statusPoller.start();
  if (!part("sign-in").hidden) return;
  part("board").hidden = false;
  for (const poller of [chartPoller, runsPoller, runPoller]) poller.start();
}

session.addEventListener("refused", () => {
  for (const poller of [statusPoller, chartPoller, runsPoller, runPoller]) poller.stop();
  show("refused", credentials().Authorization ? "The agent does not accept this token." : null);
  setToken(null);
  part("board").hidden = part("sign-out").hidden = true;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  part("sign-in").hidden = false;
  tokenField.focus();
});

part("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  // No token holds other characters, and a header with them could not even be sent.
  setToken(tokenField.value.trim().replace(/[^ -~]/g, "?"));
  tokenField.value = "";
  enter();
});

part("sign-out").addEventListener("click", () => {
  setToken(null);
  location.reload();
});

enter();
