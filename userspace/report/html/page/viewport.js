// The stretch of time in view, and the mouse and keys that move it.

class Viewport {
  static LEAST_SPAN_NS = 20;

  constructor(recording, onChange) {
    Object.assign(this, { recording, onChange, from: recording.start, to: recording.end });
  }

  get span() {
    return this.to - this.from;
  }

  show(from, to) {
    const { start, end } = this.recording;
    const span = Math.min(Math.max(to - from, Viewport.LEAST_SPAN_NS), end - start);
    this.from = clamp((from + to - span) / 2, start, end - span);
    this.to = this.from + span;
    this.onChange();
  }

  showAll() {
    this.show(this.recording.start, this.recording.end);
  }

  showWithMargin(from, to, margin = 0.25) {
    this.show(from - (to - from) * margin, to + (to - from) * margin);
  }

  zoom(factor, anchor = this.from + this.span / 2) {
    const kept = Math.max(factor, Viewport.LEAST_SPAN_NS / this.span);
    this.show(anchor - (anchor - this.from) * kept, anchor + (this.to - anchor) * kept);
  }

  pan(ns) {
    this.show(this.from + ns, this.to + ns);
  }

  timeAt(event) {
    const box = event.currentTarget.getBoundingClientRect();
    return this.from + this.span * (event.clientX - box.left) / box.width;
  }

  followPointer(canvas) {
    canvas.addEventListener('wheel', (event) => {
      event.preventDefault();
      const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        this.pan(event.deltaX * pixels * this.span / canvas.clientWidth);
      } else {
        this.zoom(2 ** (event.deltaY * pixels / 150), this.timeAt(event));
      }
    }, { passive: false });

    let grabbed = 0;
    canvas.addEventListener('pointerdown', (event) => {
      grabbed = this.timeAt(event);
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) this.pan(grabbed - this.timeAt(event));
    });
  }

  followControls() {
    const actions = {
      w: () => this.zoom(0.5),
      s: () => this.zoom(2),
      a: () => this.pan(-this.span / 5),
      d: () => this.pan(this.span / 5),
      0: () => this.showAll(),
      '/': () => byId('search').focus(),
    };
    byId('zoom-in').onclick = actions.w;
    byId('zoom-out').onclick = actions.s;
    byId('zoom-all').onclick = actions[0];
    document.addEventListener('keydown', (event) => {
      const busy = event.target.tagName === 'INPUT' || event.ctrlKey || event.metaKey || event.altKey;
      if (busy || !Object.hasOwn(actions, event.key)) return;
      event.preventDefault();
      actions[event.key]();
    });
  }

  // The address holds the view as #FROM-TO, so that a link can point at a place.
  followAddress() {
    const restore = () => {
      const [, from, to] = /^#(\d+)-(\d+)$/.exec(location.hash) ?? [];
      if (to) this.show(Number(from), Number(to));
    };
    window.addEventListener('hashchange', restore);
    restore();
  }

  saveInAddress() {
    // Browsers refuse more than a few of these a second.
    clearTimeout(this.saving);
    this.saving = setTimeout(
      () => history.replaceState(null, '', `#${Math.round(this.from)}-${Math.round(this.to)}`), 400);
  }
}
