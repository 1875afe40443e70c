// Renders a report's charts and animates its replays. Each element carries its data as JSON.

const readData = (element) => JSON.parse(element.querySelector("script").textContent);
const decodeBase64 = (text) => Uint8Array.from(atob(text), (char) => char.charCodeAt(0)).buffer;

function renderChart(chart) {
  const actions = { export: true, source: false, compiled: false, editor: false };
  vegaEmbed(chart, readData(chart), { renderer: "svg", actions, scaleFactor: 4 });
}

// The data is that of `Replay.to_dict`.
function attachReplay(figure) {
  const data = readData(figure);
  const times = data.times;
  const poses = new Int16Array(decodeBase64(data.poses));
  const scores = new Float32Array(decodeBase64(data.scores));
  const sprites = figure.querySelectorAll(".sprite");
  const trails = figure.querySelectorAll(".trail");
  const scoreLabels = figure.querySelectorAll(".scores b");
  const button = figure.querySelector("button");
  const slider = figure.querySelector("input");
  const speedSelector = figure.querySelector("select");
  const timeLabel = figure.querySelector("output");
  const lastFrame = times.length - 1;
  let animationRequest = null;

  function getPose(frame, spriteIndex) {
    const offset = 3 * (frame * sprites.length + spriteIndex);
    return Array.from(poses.subarray(offset, offset + 3), (value) => value / data.poseScale);
  }

  function formatTrail(frame, robotIndex) {
    let path = "";
    let previous = [Infinity, 0];
    for (let index = Math.max(frame - data.trailFrameCount, 0); index <= frame; index++) {
      const [x, y] = getPose(index, robotIndex);
      const isReset = Math.hypot(x - previous[0], y - previous[1]) > data.maxStepDistance;
      path += `${isReset ? "M" : "L"}${x},${y}`;
      previous = [x, y];
    }
    return path;
  }

  function showFrame(frame) {
    sprites.forEach((sprite, index) => {
      const [x, y, yaw] = getPose(frame, index);
      sprite.setAttribute("transform", `translate(${x},${y}) rotate(${(yaw * 180) / Math.PI})`);
    });
    trails.forEach((trail, index) => trail.setAttribute("d", formatTrail(frame, index)));
    scoreLabels.forEach((label, index) => {
      label.textContent = Number(scores[frame * scoreLabels.length + index].toFixed(1));
    });
    timeLabel.textContent = `${times[frame].toFixed(1)} of ${times[lastFrame].toFixed(0)} s`;
    slider.value = frame;
  }

  function pause() {
    cancelAnimationFrame(animationRequest);
    animationRequest = null;
    button.textContent = "Play";
  }

  function play() {
    let frame = slider.valueAsNumber % lastFrame; // from the last frame, it starts again
    let episodeTime = times[frame];
    let previousTimestamp = performance.now();

    function advance(timestamp) {
      episodeTime += (Math.max(timestamp - previousTimestamp, 0) / 1000) * speedSelector.value;
      previousTimestamp = timestamp;
      while (frame < lastFrame && times[frame + 1] <= episodeTime) frame++;
      showFrame(frame);
      if (frame < lastFrame) animationRequest = requestAnimationFrame(advance);
      else pause();
    }

    button.textContent = "Pause";
    advance(previousTimestamp);
  }

  button.onclick = () => (animationRequest ? pause() : play());
  slider.oninput = () => {
    pause();
    showFrame(slider.valueAsNumber);
  };
  showFrame(0);
}

document.querySelectorAll(".chart").forEach(renderChart);
document.querySelectorAll(".replay").forEach(attachReplay);
