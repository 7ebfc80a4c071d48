import { byId } from "./dom.js";

const KEY = "debugtrt-theme";

/** @param {(storage: Storage) => string | null | void} use */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // a notebook's frame has no storage
  }
}

/** Follow the system's theme until the user picks one. */
export function installTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  let picked = stored((storage) => storage.getItem(KEY));
  const isDark = () => (picked ? picked === "dark" : system.matches);
  function apply() {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    byId("theme").textContent = isDark() ? "Light" : "Dark";
  }
  byId("theme").addEventListener("click", () => {
    const theme = isDark() ? "light" : "dark";
    picked = theme;
    stored((storage) => storage.setItem(KEY, theme));
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
