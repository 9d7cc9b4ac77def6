# By task, the directions of the metrics that runs of format 1 reported. Later runs record their own.
diffusion: {nearest*: null, floor_*: null, precision*: higher, recall*: higher, accuracy*: higher}
graph_reasoning: {chain_nodes: null, evidence*: higher, decision: higher, majority: higher, best_of_n: higher}
horizon: {coverage: 0.95, doubling*: null, frontier: null, fitted: null, draws_dropped: null}
icl: {texts: null, accuracy_std: null, accuracy*: higher, correlation*: higher, majority: higher}
lm: {recall*: higher}
longqa: {truncated: null, saw_question: null, score*: higher, difference*: higher, length_50: higher}
ltsf: {coverage: task.interval, windows: null, filled: null}
pde: {motion: 1, long_motion: 1, rollouts: null, correlation_time: higher, stable*: higher}
regression: {loss_margin: null, gain: null, off_diagonal: null}
robustness: {ascent_share: null, ratio_*: null, '*accuracy': higher}
routing: {identical: null, neutral: null, divergent: null, threshold: null, routed: null, '*large_share': null,
  '*accuracy': higher, '*overlap': higher, recall: higher, auc: higher}
traces: {'*recovery*': higher}
video_qa: {'*frames': null, selected_share: null, chance: null, '*accuracy*': higher, '*evidence_seen': higher}
