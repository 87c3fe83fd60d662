// The two strips above the lanes: the whole run with the view's place in it, and the time axis.

function tickStep(span, width) {
  const least = Math.max(1, span * 130 / width);
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((multiple) => multiple * power).find((step) => step >= least);
}

function paintRuler(canvas, view, slow) {
  const context = freshContext(canvas);
  const width = canvas.clientWidth;
  const x = (time) => (time - view.from) * width / view.span;
  const step = tickStep(view.span, width);
  context.fillStyle = themeColour('faint');
  for (let time = Math.ceil(view.from / step) * step; time <= view.to; time += step) {
    context.fillRect(Math.round(x(time)), 8, 1, 14);
    context.fillText(formatTime(time, step), x(time) + 5, 15);
  }

  const row = { top: 26, height: 16 };
  for (let i = slow.length - 1; i >= 0; i--) {
    const { offset_ns: from, duration_ns: ns, subject, cause } = slow[i];
    if (from + ns < view.from || from > view.to) continue;
    const left = Math.max(0, x(from));
    const right = Math.max(left + 3, Math.min(width, x(from + ns)));
    fillBand(context, themeColour('mark'), left, right, row);
    labelBand(context, '#fff', left, right, row,
              `${i + 1}. ${subject}: ${formatDuration(ns)}, ${cause}`, `${i + 1}.`);
  }
}

class Minimap {
  constructor(canvas, recording, view) {
    Object.assign(this, { canvas, recording, view, shares: [] });
    const centre = (event) => {
      if (event.buttons !== 1) return;
      const time = recording.start + (recording.end - recording.start) * event.offsetX / canvas.clientWidth;
      view.show(time - view.span / 2, time + view.span / 2);
    };
    canvas.addEventListener('pointerdown', centre);
    canvas.addEventListener('pointermove', centre);
  }

  // Each state's share of each pixel column, over all CPUs.
  averageShares(width) {
    const { lanes, states, start, end } = this.recording;
    const whole = { from: start, to: end, span: end - start };
    const model = new LaneModel(this.recording, whole, width, null);
    for (const lane of lanes) model.addBins(lane.overview, start, end);
    return states.map((_, state) =>
      Float32Array.from({ length: width }, (_, x) => model.shares[x * states.length + state] / lanes.length));
  }

  paint(slow) {
    const { canvas, recording, view } = this;
    const context = freshContext(canvas);
    const { clientWidth: width, clientHeight: height } = canvas;
    if (this.shares[0]?.length !== width) this.shares = this.averageShares(width);
    const x = (time) => (time - recording.start) * width / (recording.end - recording.start);
    const [left, right] = [x(view.from), Math.max(x(view.to), x(view.from) + 2)];

    paintShares(context, recording.states, width, { top: 6, height: height - 4 },
                (column, state) => this.shares[state][column]);
    context.fillStyle = themeColour('card');
    context.globalAlpha = 0.45;
    context.fillRect(0, 0, left, height);
    context.fillRect(right, 0, width - right, height);
    context.globalAlpha = 1;
    context.fillStyle = themeColour('mark');
    for (const { offset_ns: from, duration_ns: ns } of slow) {
      context.fillRect(x(from), 0, Math.max(3, x(from + ns) - x(from)), 4);
    }
    context.strokeStyle = themeColour('ink');
    context.strokeRect(left + 0.5, 5.5, right - left - 1, height - 6);
  }
}
