// The top of a run's page in Prefect has no place for a link. This puts there the link to the run's report,
// which is also one of its artifacts.
(() => {
  const link = Object.assign(document.createElement("a"), { textContent: "Open the report", target: "_blank" });
  link.style.cssText = `position: fixed; top: 62px; right: 24px; z-index: 20; padding: 8px 14px;
    border-radius: 6px; background: #153ad1; color: white; font-size: 14px; font-weight: 600`;
  const shownRun = () => /\/runs\/flow-run\/([\w-]+)/.exec(location.pathname)?.[1];
  let linked, asked, askedAt;

  async function reportOf(run) {
    const artifacts = { flow_run_id: { any_: [run] }, key: { like_: "-html" } };
    const answer = await fetch("/api/artifacts/filter", {
      method: "POST",
      headers: { "Content-Type": "application/json", Authorization: `Basic ${localStorage["prefect-password"]}` },
      body: JSON.stringify({ artifacts }),
    });
    const found = answer.ok ? await answer.json() : [];
    return /\((https?:\S+)\)$/.exec(found.find(({ key }) => key.endsWith("-html"))?.data)?.[1];
  }

  setInterval(async () => {
    const run = shownRun();
    if (run === linked) return;
    link.remove();
    linked = undefined;
    // A run that is under way gets its report later.
    if (!run || document.hidden || (run === asked && Date.now() - askedAt < 3000)) return;
    [asked, askedAt] = [run, Date.now()];
    const address = await reportOf(run);
    if (address && run === shownRun()) {
      [link.href, linked] = [address, run];
      document.body.append(link);
    }
  }, 300);
})();
