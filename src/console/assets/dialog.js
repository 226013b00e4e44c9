// The modal confirmation dialog.

import { renderButton } from "./components.js";
import { h, renderForm } from "./dom.js";
import { blockPointerBriefly } from "./input_guard.js";

/**
 * Resolves to the values of `fields` if the user confirms, otherwise to undefined. "Go back" has
 * the initial focus, so a repeated key press does not confirm.
 * @param {object} options
 * @param {string} options.title
 * @param {string} options.text The consequence of confirming.
 * @param {string} options.confirmLabel
 * @param {boolean} [options.isDestructive] Whether to style the confirm button as dangerous.
 * @param {Child} [options.fields] Form controls.
 * @returns {Promise<FormData | undefined>}
 */
export function showConfirmDialog({ title, text, confirmLabel, isDestructive = true, fields }) {
  const dialog = h("dialog", { "aria-labelledby": "question", "aria-describedby": "consequence" });
  const confirmButton = h("button", { class: isDestructive ? "danger" : "primary" }, confirmLabel);
  const form = renderForm(
    {},
    () => dialog.close("confirmed"),
    h("h2", { id: "question" }, title),
    h("p", { id: "consequence", class: "muted" }, text),
    fields,
    h(
      "div",
      { class: "toolbar" },
      renderButton("Go back", () => dialog.close(), { autofocus: true }),
      confirmButton,
    ),
  );
  dialog.append(form);
  document.body.append(dialog);
  dialog.showModal();
  blockPointerBriefly(confirmButton);
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      resolve(dialog.returnValue ? new FormData(form) : undefined);
      dialog.remove();
    });
  });
}
