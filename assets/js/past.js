// Moving in time keeps the filters, which change in the URL without a new page.
(() => {
  function withTime(at) {
    const url = new URL(location.href);
    for (const name of ["at", "since", "zoom"]) url.searchParams.delete(name);
    url.hash = "";
    if (at) url.searchParams.set("at", at);
    return url;
  }

  function followURL() {
    for (const link of document.querySelectorAll("a[data-time]")) link.href = withTime(new URL(link.href).searchParams.get("at"));
  }
  followURL();
  document.addEventListener("servescope:view", followURL);

  const timeZone = new URLSearchParams(location.search).get("tz") || Intl.DateTimeFormat().resolvedOptions().timeZone;
  function wallClock(date) {
    const format = new Intl.DateTimeFormat("en-US", {
      timeZone, timeZoneName: "short", hourCycle: "h23", year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit",
    });
    const t = Object.fromEntries(format.formatToParts(date).map(({ type, value }) => [type, value]));
    return [`${t.year}-${t.month}-${t.day}`, `${t.hour}:${t.minute}:${t.second}`, t.timeZoneName];
  }

  // The first render had to guess the zone, and no poll redraws the banner.
  const time = document.querySelector(".past time");
  if (time && document.body.dataset.zone !== timeZone) time.textContent = wallClock(new Date(time.dateTime)).join(" ");

  const picker = document.getElementById("time-picker");
  if (!picker) return;
  const field = picker.querySelector("[name=at]");

  // The page may have been open for hours.
  picker.addEventListener("toggle", () => {
    if (!picker.open) return;
    field.value = wallClock(new Date(document.body.dataset.at * 1000 || Date.now())).slice(0, 2).join("T");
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
})();
