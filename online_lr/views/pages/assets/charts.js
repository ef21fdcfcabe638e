// Draws the charts of `charts.py`. Users' text goes only into captions, and never to plotly, which
// would read it as markup. A chart is redrawn only if it has changed and is in view.
"use strict";

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const drawCharts = (() => {
  const states = new WeakMap();
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
  const faded = (name, opacity) => {
    const digits = colour(name).match(/\w\w/g).map((each) => parseInt(each, 16));
    return `rgba(${digits}, ${opacity})`;
  };
  const OPACITY = { band: 0.17, broad: 0.4 };

  function traces(series) {
    const { name, x, y, style = "line" } = series;
    const color = faded(series.colour, OPACITY[style] ?? 1);
    const mode = x.length < 3 || /^\d+$/.test(x[0].trim?.()) ? "lines+markers" : "lines";
    const line = { name, x, y, mode, line: { color, width: 1.4 }, marker: { size: 5 } };
    switch (style) {
      case "broad": return [{ ...line, line: { color, width: 3 } }];
      case "dashed": return [{ ...line, mode: "lines", line: { color, width: 1.4, dash: "dash" } }];
      case "area": return [{ ...line, fill: "tozeroy", fillcolor: faded(series.colour, 0.13) }];
      case "band": {
        const edge = { x, mode: "lines", line: { width: 0, color }, connectgaps: true };
        const upper = { ...edge, name: "upper", y, fill: "tonexty", fillcolor: color };
        return [{ ...edge, name: "lower", y: series.low }, upper];
      }
      case "marks": {
        const marker = { color, size: 9, symbol: "triangle-up" };
        return [{ name, x, y: x.map(() => 0.04), yaxis: "y2", mode: "markers", marker, hoverinfo: "name" }];
      }
      default: return [line];
    }
  }

  function layout(chart, width) {
    const axis = { gridcolor: colour("grid"), automargin: true, fixedrange: true, zeroline: false, ticklabelstandoff: 3 };
    const isSmall = chart.size === "small";
    const xaxis = {
      ...axis, nticks: Math.max(Math.round(width / 110), 4), tickangle: 0, hoverformat: chart.x_label === "UTC" ? "" : ",",
      title: { text: chart.x_label, standoff: 4, font: { size: 11 } },
      ...(chart.x_label === "UTC" && { tickformat: "%H:%M:%S" }),
      ...(chart.x_label === "checkpoint" && { type: "category", hoverformat: "" }),
    };
    const scale = {
      log: { type: "log", minorloglabels: "complete" },
      percent: { tickformat: ".2~%", hoverformat: ".2%", zeroline: true },
      "from zero": { rangemode: "nonnegative", exponentformat: "SI" },
    }[chart.scale];
    const yaxis = {
      ...axis, nticks: 6, hoverformat: ".6~g", exponentformat: "e", zerolinecolor: colour("grey"),
      ...(chart.y_range && { range: chart.y_range }), ...scale,
    };
    return {
      xaxis, yaxis,
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      margin: { l: isSmall ? 8 : 52, r: 8, t: 6, b: 8 },
      font: { family: "system-ui, sans-serif", size: 11, color: colour("faint") },
      hovermode: "x unified", dragmode: false, showlegend: false,
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("edge"), font: { color: colour("ink") } },
      paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    };
  }

  function plot(area, evenIfUnseen) {
    const state = states.get(area);
    if (state.isStale && (state.isInView || evenIfUnseen)) {
      const size = { width: area.clientWidth, height: area.clientHeight };
      const config = { displayModeBar: false };
      Plotly.react(area, state.chart.series.flatMap(traces), { ...layout(state.chart, size.width), ...size }, config);
      state.isStale = false;
    }
  }

  function redraw(area, evenIfUnseen) {
    states.get(area).isStale = true;
    plot(area, evenIfUnseen);
  }

  const inView = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      states.get(target).isInView = isIntersecting;
      plot(target);
    }
  }, { rootMargin: "60px" });
  const resized = new ResizeObserver((entries) => {
    entries.forEach(({ target }) => target.layout?.width === target.clientWidth || redraw(target));
  });
  const areas = () => document.querySelectorAll(".plot");
  matchMedia("(prefers-color-scheme: dark)").onchange = () => areas().forEach((each) => redraw(each));
  addEventListener("beforeprint", () => areas().forEach((each) => redraw(each, true)));

  function caption({ title, series, size }) {
    const keys = series.length < 2 || size === "small" ? [] : series.map(({ name, colour, style }) => {
      const dot = element("span", { className: "dot" });
      Object.assign(dot.style, { background: `var(--${colour})`, opacity: 1.5 * OPACITY[style] || 1 });
      return element("span", {}, dot, name);
    });
    return [element("b", {}, title), ...keys];
  }

  return (holder, charts) => {
    for (const figure of [...holder.children].slice(charts.length)) {
      [inView, resized].forEach((observer) => observer.unobserve(figure.lastChild));
      Plotly.purge(figure.lastChild);
      figure.remove();
    }
    charts.forEach((chart, at) => {
      if (!holder.children[at]) {
        const area = element("div", { className: "plot", role: "img" });
        holder.append(element("figure", {}, element("figcaption"), area));
        states.set(area, {});
        [inView, resized].forEach((observer) => observer.observe(area));
        setTimeout(() => area.isConnected && plot(area, true), 300);
      }
      const figure = holder.children[at], area = figure.lastChild, text = JSON.stringify(chart);
      if (states.get(area).text !== text) {
        Object.assign(states.get(area), { chart, text });
        figure.className = chart.size ?? "whole";
        figure.firstChild.replaceChildren(...caption(chart));
        area.ariaLabel = `${chart.title}, by ${chart.x_label}`;
        redraw(area);
      }
    });
  };
})();

// A report holds its charts.
for (const data of document.querySelectorAll(".charts > script")) {
  const holder = data.parentElement;
  data.remove();
  drawCharts(holder, JSON.parse(data.textContent));
}
