// Moving in time keeps the filters, which change in the URL without a new page.
(() => {
  function withTime(at) {
    const url = new URL(location.href);
    url.searchParams.delete("at");
    url.searchParams.delete("since");
    url.hash = "";
    if (at) url.searchParams.set("at", at);
    return url;
  }

  function followURL() {
    for (const link of document.querySelectorAll("a[data-time]")) link.href = withTime(new URL(link.href).searchParams.get("at"));
  }
  followURL();
  document.addEventListener("servescope:view", followURL);

  const picker = document.getElementById("time-picker");
  if (!picker) return;
  const field = picker.querySelector("[name=at]");

  // The page may have been open for hours, and its first render had to guess the zone.
  picker.addEventListener("toggle", () => {
    if (!picker.open) return;
    const timeZone = new URLSearchParams(location.search).get("tz") || Intl.DateTimeFormat().resolvedOptions().timeZone;
    const shown = new Date(document.body.dataset.at * 1000 || Date.now());
    field.value = shown.toLocaleString("sv-SE", { timeZone }).replace(" ", "T");
    picker.querySelector("[data-zone-name]").textContent = timeZone;
    field.focus();
  });
  picker.addEventListener("submit", (event) => {
    event.preventDefault();
    location.assign(withTime(field.value));
  });
  picker.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    picker.open = false;
    picker.querySelector("summary").focus();
  });

  // No poll redraws the banner, and it too may have come in the wrong zone.
  addEventListener("DOMContentLoaded", () => {
    const time = document.querySelector(".past time");
    if (!time || new URLSearchParams(location.search).get("tz") || document.body.dataset.zone === Intl.DateTimeFormat().resolvedOptions().timeZone) return;
    time.textContent = new Date(time.dateTime).toLocaleString("sv-SE", { timeZoneName: "short" });
  });
})();
