// MLflow's app keeps its mode and each experiment's columns in the browser alone. Left to itself it opens on
// traces, and lists runs with no number. This gives it other defaults; whatever a person chooses stays.
(() => {
  const DEFAULTS = {
    "mlflow.workflowType_v1": '"machine_learning"',
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true", // Its panel would cover the columns.
  };
  const VIEW = /-ExperimentPage-(\[.*\])-ReactComponentState$/;
  const [NAME, CREATED] = ["attributes.`Run Name`", "runDateAndNestInfo"];
  const MOST_GAPS = 4;

  // The app reads its storage in the middle of drawing, so the answer cannot come later.
  function ask(path, body) {
    const request = new XMLHttpRequest();
    request.open(body ? "POST" : "GET", path, false);
    request.setRequestHeader("Content-Type", "application/json");
    request.send(body && JSON.stringify(body));
    return JSON.parse(request.responseText);
  }

  // The verdict, and the metrics that the last audit's rules judged. Every release has logged its report.
  function columns(experiment_ids) {
    const wanted = { experiment_ids, filter: "tags.`fairpipe.verdict` != ''", max_results: 1 };
    const [run] = ask("ajax-api/2.0/mlflow/runs/search", wanted).runs ?? [];
    if (!run) return null;
    const { rules } = ask(`get-artifact?path=report.json&run_uuid=${run.info.run_id}`).gate;
    const gated = (run.data.metrics ?? []).map(({ key }) => key).filter((key) => {
      const parts = key.split(".");
      return !/\.(ci_low|ci_high|p_value)$|^change\.|(^|\.)group\./.test(key) && rules.some(({ metric, model }) =>
        model ? parts[1] === metric && (model !== "mitigated" || parts[0] === model) : parts[0] === metric);
    });
    return ["tags.`fairpipe.verdict`", ...gated.sort().slice(0, MOST_GAPS).map((key) => `metrics.\`${key}\``)];
  }

  // A run's description links to its report too, but a narrow window has that at the bottom.
  const link = Object.assign(document.createElement("a"), { textContent: "Open the report" });
  link.style.cssText = `position: fixed; top: 46px; right: 72px; z-index: 20; padding: 8px 14px;
    border-radius: 6px; background: #153ad1; color: white; font: 600 14px sans-serif`;
  let shown;
  setInterval(() => {
    const [page, run] = /^#\/experiments\/\w+\/runs\/(\w+)(?=\?|$)/.exec(location.hash) ?? [];
    if (page === shown) return;
    shown = page;
    link.remove();
    const tags = page && ask(`ajax-api/2.0/mlflow/runs/get?run_id=${run}`).run?.data.tags;
    if (!tags?.some(({ key }) => key === "fairpipe.version")) return;
    link.href = `${page}/artifacts/report.html`;
    document.body.append(link);
  }, 300);

  const stored = Storage.prototype.getItem;
  const seen = new Set();
  Storage.prototype.getItem = function (key) {
    const found = stored.call(this, key);
    if (Object.hasOwn(DEFAULTS, key)) return found ?? DEFAULTS[key];
    const experiments = VIEW.exec(key)?.[1];
    if (!experiments || seen.has(key) || stored.call(this, `fairpipe-${key}`)) return found;
    seen.add(key);
    try {
      const added = columns(JSON.parse(experiments));
      if (!added) return found;
      // The app saves a view on any visit, so one from before gets the columns too, once.
      const view = JSON.parse(found ?? "{}");
      view.selectedColumns = [...new Set([...added, ...(view.selectedColumns ?? [])])];
      if (!view.columnOrder?.length) {
        const widths = added.map((column) => [column, 7 * column.length]);
        view.columnWidths = Object.fromEntries([[NAME, 320], [CREATED, 150], ...widths]);
        view.columnOrder = Object.keys(view.columnWidths);
      }
      this.setItem(key, JSON.stringify(view));
      this.setItem(`fairpipe-${key}`, "columns added");
    } catch (error) {
      console.warn("fairpipe could not choose the columns.", error);
    }
    return stored.call(this, key);
  };
})();
