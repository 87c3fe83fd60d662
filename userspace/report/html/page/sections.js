// Everything around the timeline, from what page_json() wrote.

function showHeader({ title, description, recording, doubts, limits }) {
  document.title = `${title} - shimobserve`;
  byId('title').textContent = title;
  const signals = `signals: ${recording.signals.join(', ')}`;
  byId('description').textContent = `${description}${doubts.length ? '' : ', nothing lost'}; ${signals}`;
  byId('machine').textContent =
    [recording.host, recording.kernel && `Linux ${recording.kernel}`, recording.cpu_model].filter(Boolean).join(' · ');
  byId('doubts').append(...doubts.map((doubt) => element('p', { className: 'doubt' }, doubt)));
  byId('limits').append(...limits.map((limit) => element('li', {}, limit)));
}

function showColumns({ inKind, sparse }) {
  const withCode = (text) => text.split('`').map((piece, i) => (i % 2 ? element('code', {}, piece) : piece));
  byId('columns').append(...[...inKind, ...sparse].flatMap(({ name, meaning }) =>
    [element('dt', {}, element('code', {}, name)), element('dd', {}, ...withCode(meaning))]));
}

function makeTable({ title, headings, rows, more }) {
  const line = (tag, texts) => element('tr', {},
    ...texts.map((text, i) => element(tag, { className: headings[i].numeric ? 'numeric' : '' }, text)));
  return element('table', {},
    element('caption', {}, more ? `${title} (the first ${rows.length}; ${formatCount(more)} more are left out)` : title),
    element('thead', {}, line('th', headings.map(({ text }) => text))),
    element('tbody', {}, ...rows.map((cells) => line('td', cells))));
}

// Of `buttons`, one is pressed at a time; the first to begin with.
function chooseOne(buttons, onChosen) {
  const choose = (chosen, byUser) => {
    buttons.forEach((button, i) => { button.ariaPressed = String(i === chosen); });
    onChosen(chosen, byUser);
  };
  buttons.forEach((button, i) => { button.onclick = () => choose(i, true); });
  if (buttons.length) choose(0, false);
}

function showTables(tables) {
  const tabs = tables.map(({ key }) => element('button', {}, key.replace('_', ' ').replace('cpus', 'CPUs')));
  byId('tabs').append(...tabs);
  chooseOne(tabs, (i) => byId('table').replaceChildren(makeTable(tables[i])));
}

const causeFamily = (cause) => cause.split(':')[0];

function findingButton(finding, index, longest) {
  const parts = finding.breakdown.map(({ cause, time_ns: ns }) => element('span', {
    style: { width: `${100 * ns / longest}%`, background: `var(--${causeFamily(cause)})` },
  }));
  return element('button', { title: finding.sentence },
    element('span', { className: 'note numeric' }, String(index + 1)),
    element('span', {}, finding.subject),
    element('b', { className: 'numeric' }, formatDuration(finding.duration_ns)),
    element('span', { className: 'bar' }, ...parts),
    element('span', {}, swatch(causeFamily(finding.cause)), finding.cause));
}

function showFindings({ slow, selection }, reveal) {
  byId('selection').textContent = `${selection}.${slow.length ? ' Click one to see its place.' : ''}`;
  const buttons = slow.map((finding, i) => findingButton(finding, i, slow[0].duration_ns));
  byId('slow').append(...buttons.map((button) => element('li', {}, button)));
  chooseOne(buttons, (i, byUser) => {
    const { sentence, caveats, table, cpu, offset_ns: from, duration_ns: ns } = slow[i];
    byId('finding').replaceChildren(
      element('p', { className: 'sentence' }, sentence),
      ...caveats.map((caveat) => element('p', { className: 'doubt' }, caveat)),
      makeTable(table));
    if (byUser) reveal(cpu, from, from + ns);
  });
}

function makeHistogram({ title, count, p50, p99, max, bars, firstBar, barsPerOctave }) {
  const edge = (bar) => 2 ** ((firstBar + bar) / barsPerOctave);
  const tallest = Math.log1p(Math.max(...bars));
  const columns = bars.map((calls, bar) => element('div', {
    className: edge(bar) > p99 ? 'tail' : '',
    title: `${formatDuration(edge(bar))} to ${formatDuration(edge(bar + 1))}: ${formatCount(calls)}`,
    style: { height: `${100 * Math.log1p(calls) / tallest}%` },
  }));
  const figures = `p50 ${formatDuration(p50)} · p99 ${formatDuration(p99)} · max ${formatDuration(max)}`;
  const axis = [0, bars.length / 2, bars.length].map((bar) => element('span', {}, formatDuration(edge(bar))));
  return element('figure', {},
    element('figcaption', {}, element('b', {}, title), ` × ${formatCount(count)}`,
            element('div', { className: 'note' }, figures)),
    element('div', { className: 'bars' }, ...columns),
    element('div', { className: 'axis note' }, ...axis));
}

function showHistograms(histograms) {
  byId('histograms').append(...histograms.map(makeHistogram));
  if (histograms.length === 0) byId('histograms').append('This recording has no latencies.');
}
