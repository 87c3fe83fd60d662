const { report, timeline: packedTimeline } = JSON.parse(byId('data').textContent);
showHeader(report);
showColumns(packedTimeline.columns);
showHistograms(report.histograms);
showTables(report.tables);
const timeline = new TimelineView(await openRecording(packedTimeline), report);
showFindings(report, (cpu, from, to) => timeline.reveal(cpu, from, to));
