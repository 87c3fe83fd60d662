// What lies under the pointer.

function rowFacts(recording, rows, index) {
  const kind = rows.kinds[rows.kind[index]];
  const { latency = null, runq = null, waker = null, lost = null } = rows.extras.get(index) ?? {};
  const ns = rows.duration[index];
  const facts = [
    ['duration', ns < 1000 ? `${ns} ns` : `${formatDuration(ns)} (${formatCount(ns)} ns)`],
    ['start', formatTime(rows.start[index], 1)],
    ['task', kind.task && (kind.pid === null ? kind.task : `${kind.task}, pid ${kind.pid}`)],
    ['tag', kind.tagLabel],
    ['charged to', kind.chargedTid !== null && `tid ${kind.chargedTid}`],
    [kind.stateName === 'idle' ? 'blocked in' : 'detail', kind.label !== kind.detail && kind.detail],
    ['began', kind.resumed && 'before this row'],
    ['whole call', latency !== null && formatDuration(latency)],
    ['waited to run', runq !== null && formatDuration(runq)],
    ['woken by', waker !== null && (waker === 0 ? 'an interrupt' : `tid ${waker}`)],
    ['then', kind.endReason],
    ['lost events', lost !== null && formatCount(lost)],
    ['quality', kind.quality !== 'exact' && kind.quality],
    ...recording.tracks.map(({ name }, t) => [name, formatCount(rows.values[t][index] ?? 'not counted')]),
  ];
  const title = kind.label === kind.stateName ? kind.label : `${kind.stateName} ${kind.label}`;
  return { title: [swatch(kind.stateName), title], facts };
}

function binFacts(recording, lane, time) {
  const bin = recording.binAt(time);
  const { tasks, task, shares } = lane.overview;
  return {
    title: [`Rows left out here; over ${formatDuration(recording.binNs)}:`],
    facts: [
      ['mostly', tasks[task[bin]]],
      ...recording.states.map((name, state) => [name, shares[state][bin] && `${shares[state][bin]}%`]),
    ],
  };
}

// The row at `time` as { rows, index }, or null if the page does not hold one.
async function rowAt(lane, time) {
  const [chunk] = chunksBetween(lane, time, time + 1e-3);
  if (!chunk) return null;
  const rows = await chunk.load();
  const index = rowAfter(rows, time);
  return rows.start[index] <= time ? { rows, index } : null;
}

class Tooltip {
  constructor(recording) {
    Object.assign(this, { recording, node: byId('tooltip'), turn: 0 });
  }

  hide() {
    this.turn++;
    this.node.hidden = true;
  }

  async describe(lane, time) {
    const row = await rowAt(lane, time);
    if (row) return rowFacts(this.recording, row.rows, row.index);
    const inChunk = chunksBetween(lane, time, time + 1e-3).length !== 0;
    const leftOut = this.recording.rowsLeftOut && !inChunk && time >= lane.start && time < lane.end;
    return leftOut ? binFacts(this.recording, lane, time) : { title: ['The file has no row here'], facts: [] };
  }

  async show(lane, time, { clientX, clientY }) {
    const turn = ++this.turn;
    const { title, facts } = await this.describe(lane, time);
    if (turn !== this.turn) return;
    const { node } = this;
    const lines = facts.filter(([, value]) => value)
      .flatMap(([name, value]) => [element('dt', {}, name), element('dd', {}, value)]);
    node.replaceChildren(element('b', {}, ...title), element('dl', {}, ...lines));
    node.hidden = false;
    const place = (at, size, room) => `${Math.max(0, at + 14 + size < room ? at + 14 : at - 14 - size)}px`;
    node.style.left = place(clientX, node.offsetWidth, window.innerWidth);
    node.style.top = place(clientY, node.offsetHeight, window.innerHeight);
  }
}
