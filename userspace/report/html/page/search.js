// Finds rows by task, tid, title, cgroup, state, syscall, interrupt or tag.

class Search {
  static CHUNKS_AT_ONCE = 64;

  // `onFound(lane, from, to)` shows a row.
  constructor(recording, onChange, onFound) {
    Object.assign(this, { recording, onChange, onFound, query: '', hits: new Map(), turn: 0 });
    const input = byId('search');
    input.addEventListener('input', () => { this.scanning = this.scan(input.value); });
    input.addEventListener('keydown', (event) => {
      // One after the other, since each starts from where the last one ended.
      if (event.key === 'Enter') this.scanning = this.scanning?.then(() => this.step(event.shiftKey ? -1 : 1));
    });
  }

  accepts(kind) {
    return kind.searchText.includes(this.query);
  }

  // Rows that are not in view are decoded only for the moment, so as not to push out those that are.
  async forEachMatch(chunk, visit) {
    const { kinds, kind, start, duration } = chunk.rows ?? await chunk.decode();
    const accepted = kinds.map((candidate) => this.accepts(candidate));
    for (let i = 0; i < kind.length; i++) {
      if (accepted[kind[i]]) visit(start[i], start[i] + duration[i]);
    }
  }

  // Marks the overview's bins that hold a match, and gives the number of matches.
  async mark(chunk, hits) {
    const { binAt } = this.recording;
    let count = 0;
    await this.forEachMatch(chunk, (from, to) => {
      for (let bin = binAt(from), last = binAt(to - 1); bin <= last; bin++) hits[bin] = 1;
      count++;
    });
    return count;
  }

  async scan(text) {
    const turn = ++this.turn;
    const { lanes, bins, rowsLeftOut } = this.recording;
    Object.assign(this, { query: text.trim().toLowerCase(), hits: new Map(), found: [], at: null });
    byId('matches').textContent = '';
    this.onChange();
    if (!this.query) return;
    let count = 0;
    for (const lane of lanes) {
      const hits = new Uint8Array(bins);
      this.hits.set(lane, hits);
      for (let first = 0; first < lane.chunks.length; first += Search.CHUNKS_AT_ONCE) {
        const chunks = lane.chunks.slice(first, first + Search.CHUNKS_AT_ONCE);
        const counts = await Promise.all(chunks.map((chunk) => this.mark(chunk, hits)));
        // Lets the page take a key press and paint.
        await new Promise((resume) => setTimeout(resume));
        if (turn !== this.turn) return;
        this.found.push(...chunks.filter((_, i) => counts[i]).map((chunk) => ({ lane, chunk })));
        count = counts.reduce((sum, more) => sum + more, count);
        byId('matches').textContent = `${formatCount(count)} so far`;
      }
    }
    byId('matches').textContent =
      `${formatCount(count)} ${count === 1 ? 'row' : 'rows'}${rowsLeftOut ? ' of those kept' : ''}`;
    this.onChange();
  }

  // The nearest match that starts after (1) or before (-1) `time`.
  async nearest(time, direction) {
    const nearEdge = ({ chunk }) => direction * (direction > 0 ? chunk.start : chunk.end);
    const farEdge = ({ chunk }) => direction * (direction > 0 ? chunk.end : chunk.start);
    const places = this.found.filter((place) => farEdge(place) > direction * time)
      .sort((a, b) => nearEdge(a) - nearEdge(b));
    let best = null;
    for (const place of places) {
      if (best && nearEdge(place) > direction * best.from) break;
      await this.forEachMatch(place.chunk, (from, to) => {
        const beyond = direction * from > direction * time;
        if (beyond && (!best || direction * from < direction * best.from)) best = { lane: place.lane, from, to };
      });
    }
    return best;
  }

  async step(direction) {
    const edge = -direction * Infinity;
    const match = await this.nearest(this.at ?? edge, direction) ?? await this.nearest(edge, direction);
    if (!match) return;
    this.at = match.from;
    this.onFound(match.lane, match.from, match.to);
  }
}
