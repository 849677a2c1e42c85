// Polls the page's panels, and says how old they are or that the console has stopped answering.
(() => {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  // The cookie lets the next page arrive in this zone without waiting for a poll.
  try {
    document.cookie = `servescope_tz=${zone}; path=/; max-age=31536000; samesite=lax`;
  } catch {
    // A sandboxed frame has no cookies.
  }

  const panels = [...document.querySelectorAll("[data-panel]")];
  if (!panels.length) return;
  const [freshness, pause, interval, outage] = ["freshness", "pause", "interval", "outage"].map((id) => document.getElementById(id));

  const states = new Map(panels.map((panel) => [panel, { dataAt: Date.now(), failure: "", version: "" }]));
  const notAnswering = (why) => `servescope is not answering (${why}).`;
  let paused = false;
  let timer;

  const pollPanel = (panel) => htmx.trigger(panel, "poll");
  const pollAll = () => panels.forEach(pollPanel);

  // A page of stored data has no controls: its panels only follow the URL.
  function schedule() {
    if (!pause) return;
    clearInterval(timer);
    if (!paused) timer = setInterval(() => document.hidden || pollAll(), interval.value * 1000);
    pause.textContent = paused ? "Resume" : "Pause";
    showAge();
  }

  function showAge() {
    const all = [...states.values()];
    const seconds = Math.max(0, Math.floor((Date.now() - Math.min(...all.map((state) => state.dataAt))) / 1000));
    const age = seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`;
    const failure = all.find((state) => state.failure)?.failure;
    if (freshness) {
      const still = paused ? "Paused" : document.querySelector("[data-held]") && "Held";
      freshness.textContent = still === "Held" && !failure ? still : `${failure ? "Stale" : still || "Live"} · ${age} old`;
      freshness.className = `status ${failure ? "critical" : still ? "stale" : "alive"}`;
    }
    outage.hidden = !failure;
    const shown = document.body.dataset.at || !panels[0].firstChild ? "" : ` This page shows data from ${age} ago.`;
    outage.textContent = failure ? failure + shown : "";
  }

  // Charts are drawn at the size they are shown, so that their text stays crisp.
  const chartWidth = (panel) => Math.max(160, Math.floor((panel.querySelector("figure")?.clientWidth ?? 0) / 10) * 10);

  // A poll asks for the page's own URL state, plus what only the browser knows.
  document.addEventListener("htmx:configRequest", ({ target: panel, detail }) => {
    if (!states.has(panel)) return;
    const url = new URL(detail.path, location.href);
    const params = new URLSearchParams(location.search);
    url.searchParams.forEach((value, name) => params.set(name, value));
    if (panel.querySelector("figure")) params.set("width", chartWidth(panel));
    panel.querySelectorAll("details[data-lazy][open]").forEach((details) => params.append("open", details.id));
    url.search = params;
    detail.path = url.href;
  });

  // Only servescope sets this header, so a login page or a gateway's error never lands in a panel.
  document.addEventListener("htmx:beforeOnLoad", (event) => {
    const state = states.get(event.target);
    if (!state) return;
    const { xhr } = event.detail;
    const ageMs = xhr.getResponseHeader("Servescope-Age-Ms");
    const version = xhr.getResponseHeader("ETag");
    if (xhr.getResponseHeader("Servescope-Refused")) {
      state.failure = xhr.responseText.trim();
      // Another site must not go on showing what was deleted or revoked.
      if (xhr.status < 500 && event.target.closest(".framed")) {
        event.target.replaceChildren();
        state.version = "";
      }
      event.preventDefault();
    } else if (xhr.status !== 200 || ageMs === null) {
      state.failure = notAnswering(xhr.status === 200 ? "something else answered, perhaps a login page" : `HTTP ${xhr.status}`);
      event.preventDefault();
    } else {
      if (version && version === state.version) event.preventDefault();
      Object.assign(state, { dataAt: Date.now() - ageMs, failure: "", version });
    }
    showAge();
  });
  const unreachable = window.origin === "null" ? "This frame may not reach servescope. Its sandbox needs allow-same-origin." : notAnswering("no connection");
  for (const [name, failure] of [["htmx:sendError", unreachable], ["htmx:timeout", notAnswering("timed out")]]) {
    document.addEventListener(name, ({ target }) => {
      if (states.has(target)) states.get(target).failure = failure;
      showAge();
    });
  }

  document.getElementById("refresh")?.addEventListener("click", pollAll);
  pause?.addEventListener("click", () => {
    paused = !paused;
    if (!paused) pollAll();
    schedule();
  });
  if (interval) interval.value = servescopeSettings.get("interval") ?? interval.value;
  interval?.addEventListener("change", () => {
    servescopeSettings.set("interval", interval.value);
    schedule();
  });
  document.addEventListener("servescope:view", pollAll);
  document.addEventListener("visibilitychange", () => document.hidden || paused || pollAll());
  document.addEventListener("toggle", ({ target }) => target.matches("[data-lazy][open]") && pollPanel(target.closest("[data-panel]")), true);

  // The first render had to guess the zone and the charts' width.
  document.addEventListener("DOMContentLoaded", () => {
    const wrongZone = document.body.dataset.zone !== zone;
    panels.filter((panel) => wrongZone || panel.querySelector("figure")).forEach(pollPanel);
  });
  document.addEventListener("htmx:afterSwap", showAge);
  setInterval(showAge, 1000);
  schedule();
})();
