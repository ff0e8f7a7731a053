// What has been typed and not sent. It is kept for as long as the tab is open, so a reload loses nothing.

/**
 * Puts back in `box` what was last typed under `key`, and keeps what is typed from now on.
 * @param {HTMLInputElement | HTMLTextAreaElement} box
 * @param {string} key
 */
export function keepDraft(box, key) {
  box.value = sessionStorage.getItem(key) ?? box.value;
  box.addEventListener("input", () => {
    try {
      sessionStorage.setItem(key, box.value);
    } catch {
      // It is too long to keep, and an earlier part of it must not pass for the whole.
      dropDraft(key);
    }
  });
}

/** @param {string} key */
export const dropDraft = (key) => sessionStorage.removeItem(key);
