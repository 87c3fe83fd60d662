// What lies under the pointer.

// A column that rowFacts() does not put into words is shown by its name, so a new one needs no code.
function formatCell({ name, isTime, isId }, value, rowStart) {
  if (value === null || typeof value === 'string') return value;
  if (value === true) return 'yes';
  if (isTime) return formatTime(rowStart + value, 1);
  if (isId) return String(value);
  return name.endsWith('_ns') ? formatDuration(value) : formatCount(value);
}

function rowFacts(recording, rows, index) {
  const kind = rows.kinds[rows.kind[index]];
  // The columns that are named here are put into words below, or are in the kind's labels.
  const {
    state, detail, pid, tid, comm, task_id: taskId, tag, tag_name: tagName, quality, resumed,
    call_start_ns: callStart, end_reason: endReason, charged_tid: charged, runq_ns: runq, waker_tid: waker,
    ...others
  } = cellsOf(recording, rows, index);
  const [start, ns] = [rows.start[index], rows.duration[index]];
  const { inKind, sparse } = recording.columns;
  const facts = [
    ['duration', ns < 1000 ? `${ns} ns` : `${formatDuration(ns)} (${formatCount(ns)} ns)`],
    ['start', formatTime(start, 1)],
    ['task', kind.task && (pid === null ? kind.task : `${kind.task}, pid ${pid}`)],
    ['title', kind.title],
    ['command line', kind.commandLine?.length > 300 ? `${kind.commandLine.slice(0, 300)}...` : kind.commandLine],
    ['cgroup', kind.cgroup],
    ['tag', kind.tagLabel],
    ['charged to', charged !== null && `tid ${charged}`],
    [state === 'idle' ? 'blocked in' : 'detail', kind.label !== detail && detail],
    ['began', resumed && 'before this row'],
    ['whole call', callStart !== null && endReason === 'returned' && formatDuration(ns - callStart)],
    ['waited to run', runq !== null && formatDuration(runq)],
    ['woken by', waker !== null && (waker === 0 ? 'an interrupt' : `tid ${waker}`)],
    ['then', endReason],
    ['quality', quality !== 'exact' && quality],
    ...[...inKind, ...sparse].filter(({ name }) => name in others).map((column) =>
      [column.name.replace(/_ns$/, '').replaceAll('_', ' '), formatCell(column, others[column.name], start)]),
    ...recording.tracks.map(({ name }, t) => [name, formatCount(rows.values[t][index] ?? 'not counted')]),
  ];
  const title = kind.label === state ? kind.label : `${state} ${kind.label}`;
  return { title: [swatch(state), title], facts };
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
