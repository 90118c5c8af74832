"""Turns `tmux capture-pane -e` into cells, and cells into a picture."""

import functools
import re
import unicodedata
from typing import NamedTuple

from PIL import Image, ImageColor, ImageDraw, ImageFont
from wcwidth import wcwidth

FOREGROUND, BACKGROUND = "#d0d4dc", "#14161c"
ANSI = (
    "#14161c #e06c75 #98c379 #e5c07b #61afef #c678dd #56b6c2 #c8ccd4 "
    "#5c6370 #ff7b86 #b1e18b #efd08b #7cc3ff #de9df2 #6fd3df #ffffff"
)
WIDTH, HEIGHT, BASELINE, FONT_SIZE, MARGIN = 12, 24, 19, 20, 16
LINE_DRAWING = str.maketrans("lkmjqxtuwvna~`0", "┌┐└┘─│├┤┬┴┼▒·◆█")
ATTRIBUTES = {1: "bold", 2: "dim", 4: "underline", 7: "reverse"}


class Cell(NamedTuple):
    text: str  # empty in the right half of a wide character
    fg: str
    bg: str
    bold: bool
    underline: bool


def hex_colour(*channels):
    return "#" + "".join(f"{round(channel):02x}" for channel in channels)


def indexed(index):
    if index < 16:
        return ANSI.split()[index]
    if index >= 232:
        return hex_colour(*[8 + 10 * (index - 232)] * 3)
    levels = (index - 16) // 36, (index - 16) // 6 % 6, (index - 16) % 6
    return hex_colour(*(level and 55 + 40 * level for level in levels))


def blend(front, back, share):
    pairs = zip(ImageColor.getrgb(front), ImageColor.getrgb(back), strict=True)
    return hex_colour(*(a * share + b * (1 - share) for a, b in pairs))


def restyle(style, parameters):
    codes = iter(int(code.split(":")[0] or 0) for code in parameters.split(";"))
    for code in codes:
        side = {3: "fg", 9: "fg", 4: "bg", 10: "bg"}.get(code // 10)
        if code == 0:
            style.clear()
        elif code in ATTRIBUTES:
            style[ATTRIBUTES[code]] = True
        elif code in (38, 48, 58):
            direct = next(codes, 5) == 2
            style[side] = hex_colour(next(codes), next(codes), next(codes)) if direct else indexed(next(codes, 0))
        elif code in (39, 49):
            style.pop(side, None)
        elif side:
            style[side] = indexed(code % 10 + (8 if code >= 90 else 0))


def styled(text, style):
    fg, bg = style.get("fg", FOREGROUND), style.get("bg", BACKGROUND)
    if "reverse" in style:
        fg, bg = bg, fg
    return Cell(text, blend(fg, bg, 0.6) if "dim" in style else fg, bg, "bold" in style, "underline" in style)


def parse_cells(capture):
    rows, style, line_drawing = [[]], {}, False
    for token in re.finditer(r"\x1b\[([\d;:]*)m|.", capture.removesuffix("\n"), re.S):
        text, row = token[0], rows[-1]
        if token[1] is not None:
            restyle(style, token[1])
        elif text in "\x0e\x0f":
            line_drawing = text == "\x0e"
        elif text == "\n":
            rows.append([])
        elif wcwidth(text) == 0 and row:
            row[-1] = row[-1]._replace(text=row[-1].text + text)
        else:
            row.append(styled(text.translate(LINE_DRAWING) if line_drawing else text, style))
            row += [styled("", style)] * (wcwidth(text) - 1)
    return rows


def box_lines(pen, name):
    """Draws a line character from its Unicode name, such as LIGHT DOWN AND RIGHT, so that neighbours join."""
    x, y = WIDTH // 2, HEIGHT // 2
    words = set(name.replace("VERTICAL", "UP DOWN").replace("HORIZONTAL", "LEFT RIGHT").split())
    half = 2 if words & {"HEAVY", "DOUBLE"} else 1
    gap = x - 1 if "ARC" in words else -half
    arms = {
        "LEFT": (0, y - half, x - gap - 1, y + half - 1),
        "RIGHT": (x + gap, y - half, WIDTH, y + half - 1),
        "UP": (x - half, 0, x + half - 1, y - gap - 1),
        "DOWN": (x - half, y + gap, x + half - 1, HEIGHT),
    }
    for arm in words & arms.keys():
        pen.rectangle(arms[arm], fill=255)
    if "ARC" in words:
        cx, cy = x + (gap if "RIGHT" in words else -gap), y + (gap if "DOWN" in words else -gap)
        start = {(True, True): 180, (False, True): 270, (False, False): 0, (True, False): 90}[cx > x, cy > y]
        pen.arc((cx - gap - 1, cy - gap - 1, cx + gap, cy + gap), start, start + 90, fill=255, width=2)


def block_parts(text):
    """The rectangles of a block element, in eighths of a cell."""
    code = ord(text)
    if 0x2581 <= code <= 0x2588:
        return [(0, 0x2588 - code, 8, 8)]
    if 0x2589 <= code <= 0x258F:
        return [(0, 0, 0x2590 - code, 8)]
    single = {"▀": (0, 0, 8, 4), "▐": (4, 0, 8, 8), "▔": (0, 0, 8, 1), "▕": (7, 0, 8, 8)}
    quadrants = {
        "UPPER LEFT": (0, 0, 4, 4),
        "UPPER RIGHT": (4, 0, 8, 4),
        "LOWER LEFT": (0, 4, 4, 8),
        "LOWER RIGHT": (4, 4, 8, 8),
    }
    return [single[text]] if text in single else [part for n, part in quadrants.items() if n in unicodedata.name(text)]


@functools.cache
def glyph(text, bold):
    mask = Image.new("L", (2 * WIDTH if wcwidth(text[0]) == 2 else WIDTH, HEIGHT))
    pen, name = ImageDraw.Draw(mask), unicodedata.name(text[0], "")
    if name.startswith("BOX DRAWINGS") and not re.search("DIAGONAL|DASH", name):
        box_lines(pen, name)
    elif text in "░▒▓":
        pen.rectangle((0, 0, WIDTH, HEIGHT), fill=64 * (1 + "░▒▓".index(text)))
    elif "▀" <= text[0] <= "▟":
        for left, top, right, bottom in block_parts(text[0]):
            x0, x1 = left * WIDTH // 8, right * WIDTH // 8
            pen.rectangle((x0, top * HEIGHT // 8, x1 - 1, bottom * HEIGHT // 8 - 1), fill=255)
    elif name.startswith("BRAILLE"):
        for bit, (column, row) in enumerate([(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]):
            if ord(text[0]) >> bit & 1:
                pen.ellipse((1 + 6 * column, 1 + 6 * row, 4 + 6 * column, 4 + 6 * row), fill=255)
    else:
        font = ImageFont.truetype("DejaVuSansMono-Bold.ttf" if bold else "DejaVuSansMono.ttf", FONT_SIZE)
        pen.text((0, BASELINE), text, font=font, fill=255, anchor="ls")
    return mask


def draw(rows, columns):
    backgrounds = [cell.bg for row in rows for cell in row] or [BACKGROUND]
    size = columns * WIDTH + 2 * MARGIN, len(rows) * HEIGHT + 2 * MARGIN
    picture = Image.new("RGB", size, max(set(backgrounds), key=backgrounds.count))
    placed = [
        (MARGIN + column * WIDTH, MARGIN + line * HEIGHT, cell)
        for line, row in enumerate(rows)
        for column, cell in enumerate(row + [styled(" ", {})] * (columns - len(row)))
    ]
    for x, y, cell in placed:
        picture.paste(cell.bg, (x, y, x + WIDTH, y + HEIGHT))
    for x, y, cell in placed:
        if cell.text.strip():
            picture.paste(cell.fg, (x, y), glyph(cell.text, cell.bold))
        if cell.underline:
            picture.paste(cell.fg, (x, y + BASELINE + 2, x + WIDTH, y + BASELINE + 3))
    return picture
