// Draws on a canvas in the colours of the style sheets.
/* global byId */
/* exported Pen */

class Pen {
  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.monospace = `11px ${getComputedStyle(canvas).getPropertyValue("--mono")}`;
    /** @type {Map<string, string>} */
    this.colours = new Map();
  }

  /** @param {string} name A variable such as "--ink", or a class of flame.css. */
  colour(name) {
    let colour = this.colours.get(name);
    if (colour === undefined) {
      const paint = byId("paint");
      const isVariable = name.startsWith("--");
      paint.setAttribute("class", isVariable ? "" : name);
      paint.style.fill = isVariable ? `var(${name})` : "";
      colour = getComputedStyle(paint).fill;
      this.colours.set(name, colour);
    }
    return colour;
  }

  /** @param {string} colour @param {[number, number, number, number]} shape */
  box(colour, ...shape) {
    this.context.fillStyle = this.colour(colour);
    this.context.fillRect(...shape);
  }

  /** @param {[number, number, number, number]} shape */
  outline(...shape) {
    this.context.strokeStyle = this.colour("--ink");
    this.context.lineWidth = 1.5;
    this.context.strokeRect(...shape);
  }

  /** Lines across a row's box, leaning by `slant` pixels.
   * @param {number} x @param {number} y @param {number} width @param {number} slant */
  stripes(x, y, width, slant) {
    const { context } = this;
    context.strokeStyle = "#5b627038";
    context.lineWidth = 1.5;
    context.beginPath();
    for (let at = x + 2; at + slant < x + width - 1; at += 5) {
      context.moveTo(at, y + 17);
      context.lineTo(at + slant, y);
    }
    context.stroke();
  }

  /** A triangle that points down at a place. @param {number} x @param {number} y */
  flag(x, y) {
    const { context } = this;
    context.fillStyle = this.colour("lost");
    context.beginPath();
    context.moveTo(x, y);
    context.lineTo(x - 5, y - 8);
    context.lineTo(x + 5, y - 8);
    context.fill();
  }

  /** Returns where the text ends.
   * @param {string} colour @param {string} text @param {number} x @param {number} y */
  text(colour, text, x, y, font = "11px system-ui, sans-serif") {
    this.context.font = font;
    this.context.fillStyle = this.colour(colour);
    this.context.fillText(text, x, y);
    return x + this.context.measureText(text).width;
  }

  /** Text on a frame's colour.
   * @param {string} text @param {number} x @param {number} y @param {boolean} isFaded */
  label(text, x, y, isFaded) {
    this.text(isFaded ? "--ink" : "--label", text, x, y, this.monospace);
  }
}
