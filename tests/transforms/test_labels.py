import json

import numpy as np
import pytest
from PIL import Image

from streetgrid.schemas.classes import ANY_CLASS, CLASSES
from streetgrid.schemas.errors import UsageError
from streetgrid.transforms.datasets import syntax
from streetgrid.transforms.datasets.frames import pair_with_videos, read_video_labels
from streetgrid.transforms.datasets.pictures import find_datasets
from streetgrid.transforms.datasets.recognise import find_sources
from streetgrid.transforms.datasets.sets import LabelOptions
from support import DATA, needs_data

SIZE, BOX = (200, 100), [10, 20, 50, 80]
VOC = """<annotation><filename>a.png</filename><size><width>200</width><height>100</height></size>
<object><name>{}</name><difficult>{}</difficult>
<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>50</xmax><ymax>80</ymax></bndbox></object></annotation>"""
COCO = {
    "images": [{"id": 0, "file_name": "a.png"}],
    "categories": [{"id": 0, "name": "Pedestrian"}],
    "annotations": [{"id": 0, "image_id": 0, "category_id": 0, "bbox": [10, 20, 40, 60]}],
}
CVAT_BOX = 'xtl="10" ytl="20" xbr="50" ybr="80"'
VOC_SHAPE = "<annotation><object><name>person</name>{}</object></annotation>"
BDD_LABEL = {"category": "pedestrian", "box2d": {"x1": 10, "y1": 20, "x2": 49, "y2": 79}}


def with_annotation(**fields):
    return json.dumps(COCO | {"annotations": [COCO["annotations"][0] | fields]})


# Each holds one object, at BOX, in its first picture.
SAMPLES = {
    "coco": {"a.json": json.dumps(COCO, indent=1)},
    "voc": {"Annotations/a.xml": VOC.format("person", 0, 11, 21)},
    "nrec": {"AnnotationsPositiveNegative/a.xml": VOC.format("person", 1, 10, 20)},
    "kitti": {"label_2/a.txt": "Pedestrian 0.00 0 -0.20 10.00 20.00 50.00 80.00 1.89 0.48 1.20 1.84 1.47 8.41 0.01\n"},
    "yolo": {"labels/a.txt": "1 0.15 0.5 0.2 0.6\n", "data.yaml": "names:\n  0: dog\n  1: person\n"},
    "yolo darknet": {"obj/a.txt": "1 0.15 0.5 0.2 0.6\n", "obj.names": "dog\nperson\n"},
    "udacity autti": {"labels.csv": 'a.png 10 20 50 80 0 "pedestrian"\n'},
    "udacity crowdai": {"labels.csv": "xmin,xmax,ymin,ymax,Frame,Label,Preview URL\n10,20,50,80,a.png,Pedestrian,x\n"},
    "mot 15": {"a.txt": "1,1,11,21,40,60,1,4.5,7,0\n"},
    "mot 16": {"a.txt": "1,1,11,21,40,60,1,1,0.5\n"},
    "cvat images": {
        "a.xml": f'<annotations>\n<image id="0" name="a.png"><box label="person" {CVAT_BOX}/></image></annotations>'
    },
    "cvat tracks": {
        "a.xml": f'<annotations><track label="person">\n<box frame="0" {CVAT_BOX}/>\n'
        f'<box frame="1" outside="1" {CVAT_BOX}/></track></annotations>'
    },
    **{
        f"cvat {shape.split()[0]}": {
            "a.xml": f'<annotations>\n<image id="0" name="a.png"><{shape} label="person"/></image></annotations>'
        }
        for shape in (
            'mask rle="0, 2400" left="10" top="20" width="40" height="60"',
            'ellipse cx="30" cy="50" rx="30" ry="20" rotation="90"',
            'polygon points="10,50;30,20;50,80"',
            'box xtl="0" ytl="30" xbr="60" ybr="70" rotation="270"',
        )
    },
    "coco outline": {
        "a.json": with_annotation(bbox=[], segmentation=[[10, 20, 50, 20, 30, 30], [20, 80, 30, 70, 20, 70]])
    },
    "coco turned": {"a.json": with_annotation(bbox=[0, 30, 60, 40], attributes={"rotation": 90})},
    "voc turned": {
        "a.xml": VOC_SHAPE.format(
            "<robndbox><cx>30</cx><cy>50</cy><w>60</w><h>40</h><angle>1.5707963</angle></robndbox>"
        )
    },
    "voc outline": {"a.xml": VOC_SHAPE.format("<polygon><x1>10</x1><y1>80</y1><x2>50</x2><y2>20</y2></polygon>")},
    "yolo outline": {"obj/a.txt": "0 0.05 0.2 0.25 0.5 0.1 0.8\n", "obj.names": "person\n"},
    "yolo pose": {
        "labels/a.txt": "0 0.15 0.5 0.2 0.6 0.9 0.9 0.8 0.8\n",
        "data.yaml": "kpt_shape: [2, 2]\nnames: [person]\n",
    },
    **{
        f"yolo {name}": {"obj/a.txt": f"0 {row}\n", "obj.names": "person\n"}
        for name, row in {
            "score": "0.15 0.5 0.2 0.6 0.9",
            "track": "0.15 0.5 0.2 0.6 7",
            "score and track": "0.15 0.5 0.2 0.6 0.9 7",
            "outline and track": "0.05 0.2 0.25 0.5 0.1 0.8 7",
            "outline and score": "0.05 0.2 0.25 0.5 0.1 0.8 0.9",
            "outline, score and track": "0.05 0.2 0.25 0.5 0.1 0.8 0.9 7",
        }.items()
    },
    "visdrone images": {"annotations/a.txt": "10,20,40,60,1,2,0,1\n"},
    "visdrone video": {"a.txt": "1,0,10,20,40,60,1,1,0,0\n"},
    "bdd100k": {"a.json": json.dumps([{"name": "a.png", "labels": [BDD_LABEL]}], indent=1)},
    "bdd100k images": {"a.json": json.dumps({"name": "a", "frames": [{"objects": [BDD_LABEL]}]})},
    "detrac": {
        "a.xml": '<sequence><frame num="1"><target_list><target>\n<box left="10" top="20" width="40" height="60"/>'
        '<attribute vehicle_type="van"/></target></target_list></frame></sequence>'
    },
}
HABITS = {
    "clean": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "capitals": lambda text: text.replace("person", "PERSON").replace("edestrian", "EDESTRIAN").replace("van", "Van"),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def read(folder, files, **options):
    write(folder, files)
    (source,) = find_sources(str(folder), LabelOptions(**options))
    return source.read(LabelOptions(**options))


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_every_format_gives_the_same_box(tmp_path, sample, habit):
    found = read(tmp_path, {name: HABITS[habit](text) for name, text in SAMPLES[sample].items()})
    labels = found.between(0, 9, SIZE)
    assert found.format == sample.split()[0]
    assert labels.boxes.tolist() == [pytest.approx(BOX, abs=1e-3)]
    assert (labels.frames.tolist(), labels.ignore.tolist()) == ([0], [False])
    assert CLASSES[labels.classes[0]] == ("car" if sample == "detrac" else "person")


@pytest.mark.parametrize(
    "text",
    [
        "1;1;11;21;40;60;1;1;0,5\n;;;;;;;;\n",
        "1\t1\t11\t21\t40\t60\t1\t1\t0.5",
        "1 1 11 21 40 60 1 1 0.5",
        "1, 1, 11, 21, 40, 60, 1, 1, 0.5,",
        '"1","1","11","21","40","60","1","1","0.5"',
        "Survey of 2024\nframe,id,x,y,w,h,c,class,v\n1.0,1,11,21,40,60,1,1,0.5",
    ],
)
def test_rows_as_spreadsheets_save_them(tmp_path, text):
    assert read(tmp_path, {"a.txt": text}).labels.boxes.tolist() == [BOX]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "1,1,11,21,40,60,1,1,1\n\n2,1,11,x,40,60,1,1,1"}, "a.txt, line 3: 'x' is not a number"),
        ({"a.txt": "1,1,oops\n2,1,11,21,40,60,1,1,1"}, "a.txt, line 1: found 3 columns"),
        ({"a.csv": "n/a,2,3,4,a.jpg,Car,x\n1,2,3,4,a.jpg,Car,x"}, "line 1: 'n/a' is not a number"),
        ({"a.csv": '1,2,3,4,a.jpg,Car\n"1,100",2,1300,4,a.jpg,Car'}, "line 2: .*thousands or decimals"),
        ({"a.txt": "1,1,11,21,40,60,1,4.5,7,"}, "line 1: 4.5 is no class number"),
        ({"a.csv": "#DIV/0!,533,905,644,frame1.jpg,Car"}, "line 1: '#DIV/0!' is not a number"),
        ({"a.txt": "1,1,11,21,40,60,1,1,1\n#N/A,1,11,21,40,60,1,1,1"}, "line 2: '#N/A'"),
        ({"a.txt": "1;1;1.260;21;40;60;1;1;1"}, "line 1: .*thousands or decimals"),
        ({"a.txt": "1,1,11,21,40,60,1,1,1\n1,1,1,260,21,40,60,1,1,1"}, "line 2: found 10 columns"),
        ({"a.txt": "1,1,11,21,40,60,1,1,3"}, "line 1: 3 is no visibility"),
        ({"a.txt": "1,1,11,21,40,60,1,3,-1,-1"}, "line 1: 3 looks like a class"),
        ({"a.json": with_annotation(bbox=[], segmentation={"counts": "a"})}, "a mask, but no bbox"),
        ({"a.csv": "1,2,3,4,a.jpg,Car;red\n1,2,3,4,a.jpg,Car"}, "line 1: found 2 columns"),
        ({"a.txt": "0,1,11,21,40,60,1,1,1"}, "line 1: .* counts from 1"),
        ({"a.txt": "1,1,11,21,-40,60,1,1,1"}, "line 1: .* negative"),
        ({"a.txt": "1,1,11,21,40,60,1,1,1\n1,1,nan,21,40,60,1,1,1"}, "line 2: 'nan'"),
        ({"a.xml": VOC.format("car", 0, "ten", 1)}, "a.xml, line 2: 'ten'"),
        ({"a.xml": "\n" + VOC.format("car", 0, 1, 1)[:-9]}, "a.xml, line 4: broken XML"),
        ({"a.json": json.dumps(COCO, indent=1).replace("0,", "0", 1)}, "a.json, line 5: broken JSON"),
        ({"a.json": json.dumps(COCO | {"images": []})}, r"annotations\[0\]: the image_id 0 is not listed"),
        ({"a.txt": "7 0.1 0.1 0.1 0.1", "classes.txt": "car"}, "a.txt, line 1: the class number"),
        ({"a.txt": "0 0.1 0.1 0.1 0.1"}, "need their class names"),
        ({"a.txt": "0 0.1 0.1 0.1 0.1 7"}, "need their class names"),
        ({"a.txt": "0 7 0.1 0.1 0.1 0.1", "classes.txt": "car"}, "line 1: 7 is no share .* a track id comes last"),
    ],
)
def test_a_broken_line_is_named(tmp_path, files, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path / "deep/below/any/list", files)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("1;2;1.260;450;102,25;262;1;1;1", 1260),
        ("1\t2\t1,260\t450\t102.25\t262\t1\t1\t1", 1260),
        ('1,2,"1,260",450,102.25,262,1,1,1', 1260),
        ("1;2;1,260;450;102,25;262;1;1;1", 1.26),
        ("1;2;1.260;450;102;262;1;1;1\n2;2;9;9;9;9;1;1;0.5", 1.26),
        ("# a comment, 1 2 3\n1,2,1.260,450,102,262,1,1,1", 1.26),
    ],
)
def test_other_numbers_tell_thousands_from_decimals(tmp_path, text, left):
    assert read(tmp_path, {"a.txt": text}).labels.boxes[0, 0] == pytest.approx(left - 1)


def test_visdrone_is_told_from_mot15_by_its_values(tmp_path):
    rows = ["1,0,5,5,9,9,0,0,0,0", "1,1,5,5,9,9,1,4,0,0", "2,2,5,5,9,9,1,6,1,2", "2,3,5,5,9,9,1,7,0,0"]
    for options in ({}, {"format": "visdrone"}):
        found = read(tmp_path, {"a.txt": "\n".join(rows)}, **options)
        assert (found.labels.classes.tolist(), found.left_out) == ([ANY_CLASS, 3, 4], {"tricycle": 1})
    assert read(tmp_path, {"a.txt": "1,1,5,5,9,9,1,0,0,0"}).format == "mot"


def test_a_shape_with_no_extent_is_named(tmp_path):
    image = '<image id="0" name="a.png"><points label="Car" points="1,2"/></image>'
    assert read(tmp_path, {"a.xml": f"<annotations>{image}</annotations>"}).left_out == {"car as points": 1}


def test_cvats_tracks_beside_the_saved_frames_of_a_later_job(tmp_path):
    meta = "<start_frame>25</start_frame><stop_frame>50</stop_frame><frame_filter>step=25</frame_filter>"
    track = f'<track label="car"><box frame="50" {CVAT_BOX}/></track>'
    write(
        tmp_path,
        {"annotations.xml": f"<annotations><meta><job>{meta}</job></meta>{track}</annotations>", "images/x": ""},
    )
    for frame in (25, 50):
        Image.new("RGB", SIZE).save(tmp_path / f"images/frame_{frame:06}.PNG")
    (footage,) = find_datasets([str(tmp_path)], LabelOptions())
    assert {frame: len(footage.labels(frame, SIZE)) for frame in footage.frames} == {25: 0, 50: 1}
    assert footage.images[50].endswith("frame_000050.PNG")


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(syntax, "MAX_LABEL_BYTES", 10)
    with pytest.raises(UsageError, match="past the limit"):
        read(tmp_path, SAMPLES["mot 16"])


def test_xml_reads_no_other_file(tmp_path):
    write(tmp_path, {"name": "person"})
    entity = f'<!DOCTYPE annotation [<!ENTITY x SYSTEM "file://{tmp_path}/name">]>'
    with pytest.raises(UsageError, match="has no class"):
        read(tmp_path, {"a.xml": entity + VOC.format("&x;", 0, 1, 1)}, format="voc")


def test_mot_classes(tmp_path):
    found = read(
        tmp_path, {"a.txt": "".join(f"1,1,1,1,5,5,{int(kind == 1)},{kind},1\n" for kind in (1, 2, 3, 7, 8, 12))}
    )
    assert found.labels.ignore.tolist() == [False, True, True, True, True]
    assert (found.labels.declared, found.labels.covered, found.left_out) == ({0}, None, {"mot class 3": 1})


def test_ignore_regions(tmp_path):
    difficult = read(tmp_path / "voc", {"a.xml": VOC.format("car", 1, 1, 1)}).labels
    assert (difficult.classes.tolist(), difficult.ignore.tolist()) == ([3], [True])
    region = '<sequence><ignored_region><box left="1" top="2" width="3" height="4"/></ignored_region></sequence>'
    standing = read(tmp_path / "detrac", {"a.xml": region}).between(7, 9, SIZE)
    assert (standing.frames.tolist(), standing.classes.tolist()) == ([7, 8], [ANY_CLASS] * 2)


def test_the_users_synonyms_and_what_is_left_out(tmp_path):
    files = {"a.xml": VOC.format("Tram", 0, 1, 1)}
    assert read(tmp_path, files).left_out == {"tram": 1}
    assert read(tmp_path, files, synonyms={"tram": "bus"}).labels.declared == {5}


def test_cvat_covers_start_to_stop_and_declares_its_list(tmp_path):
    meta = "<start_frame>2</start_frame><stop_frame>4</stop_frame><labels><label><name>bus</name></label></labels>"
    labels = read(tmp_path, {"a.xml": f"<annotations><meta><task>{meta}</task></meta></annotations>"}).labels
    assert (labels.covered.tolist(), labels.declared) == ([2, 3, 4], {5})


def test_in_yolos_layout_an_image_without_a_file_has_no_objects(tmp_path):
    write(tmp_path, SAMPLES["yolo"] | {"images/notes.md": ""})
    for name in ("a.JPG", "b.png"):
        Image.new("RGB", SIZE).save(tmp_path / "images" / name)
    (footage,) = find_datasets([f"{tmp_path}/data.yaml"], LabelOptions())
    assert [len(footage.labels(frame, SIZE)) for frame in footage.frames] == [1, 0]


@pytest.mark.parametrize(
    ("endings", "tracks"),
    [
        ([["1", "12"], ["12", "1"]], [2, 3, 3, 2]),
        ([["0", "1"], ["1", ""]], [2, 3, 3, 0]),
        ([["0.9 1", "0.8 2"], ["0.7", "0.9 1"]], [2, 3, 0, 2]),
        ([["0.9 1"], ["0.8 1"]], [2, 2]),
        ([["0.9 1"]], [2]),
        ([["0.9 -1", "0.8 -1"]], None),
        ([["1", "0.8"], ["0.7"]], None),
        ([["1", "1"], ["1"]], None),
    ],
)
def test_yolos_track_ids_are_told_from_scores(tmp_path, endings, tracks):
    files = {f"a_{n}.txt": "".join(f"0 0.15 0.5 0.2 0.6 {end}\n" for end in ends) for n, ends in enumerate(endings)}
    labels = read(tmp_path, files | {"classes.txt": "car"}).labels
    np.testing.assert_allclose(labels.boxes * (SIZE * 2), [BOX] * sum(map(len, endings)), atol=1e-3)
    assert (None if labels.tracks is None else labels.tracks.tolist()) == tracks


def test_an_outline_that_ends_on_the_edge_has_no_track_id(tmp_path):
    rows = "0 0.1 0.2 0.3 0.2 0.2 1\n0 0.1 0.2 0.3 0.2 0.2 0.5\n"
    labels = read(tmp_path, {"a.txt": rows, "classes.txt": "car"}).labels
    assert (labels.boxes[:, 3].tolist(), labels.tracks) == ([1, 0.5], None)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    ("points", "box"),
    [
        ("0.1 0.5 0.5 0.5 0.3 1", [0.1, 0.5, 0.5, 1]),  # as a box, it would reach out of the picture
        ("0.5 0.5 0.2 0.2 0.9 1.000", [0.2, 0.2, 0.9, 1]),
        ("0.4 0.5 0.5 0.5 0.5 0.8 0.05 1", [0.05, 0.5, 0.5, 1]),
    ],
)
def test_a_set_whose_outlines_all_end_on_the_edge(tmp_path, points, box, count):
    labels = read(tmp_path, {f"a_{n}.txt": f"0 {points}" for n in range(count)} | {"classes.txt": "car"}).labels
    np.testing.assert_allclose(labels.boxes, [box] * count)
    assert labels.tracks is None


@pytest.mark.parametrize(("ending", "has_tracks"), [("", False), (" 7", True)])
def test_a_keypoints_visibility_is_no_track_id(tmp_path, ending, has_tracks):
    files = {"a.txt": f"0 0.15 0.5 0.2 0.6 0.1 0.3 2{ending}", "data.yaml": "kpt_shape:\n- 1\n- 3\nnames: [person]"}
    assert (read(tmp_path, files).labels.tracks is not None) == has_tracks


@pytest.mark.parametrize("folder", ["#snapshot/GMT1", "@Recycle", "$RECYCLE.BIN", "__MACOSX"])
def test_snapshots_and_bins_hold_no_labels(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    for place in (tmp_path, tmp_path / folder):
        (place / "a.txt").write_text(SAMPLES["mot 16"]["a.txt"])
    assert [each.origin for each in find_sources(str(tmp_path), LabelOptions())] == [f"{tmp_path}/a.txt"]


def test_labels_for_another_picture_size(tmp_path):
    found = read(tmp_path, SAMPLES["voc"])
    assert found.between(0, 1, (400, 200)).boxes.tolist() == [[20, 40, 100, 160]]
    with pytest.raises(UsageError, match="are for 200x100 pixels"):
        found.between(0, 1, (200, 200))


@pytest.mark.parametrize(
    ("numbers", "first", "frames"), [((0, 5), None, [0, 5]), ((1, 5), None, [0, 4]), ((3, 5), 1, [2, 4])]
)
def test_images_as_a_videos_frames(tmp_path, numbers, first, frames):
    write(tmp_path, {f"img{number:04}.xml": VOC.format("car", 0, 1, 1) for number in numbers})
    options = LabelOptions(first_frame=first)
    assert read_video_labels(find_sources(str(tmp_path), options)[0], options).labels.frames.tolist() == frames


def test_pairing_with_videos(tmp_path):
    mot = SAMPLES["mot 16"]["a.txt"]
    write(tmp_path, {"x/A.txt": mot, "b/gt/gt.txt": mot, "stray.txt": mot, "c.txt": "", "notes.txt": "hello"})
    pairs, unused = pair_with_videos(str(tmp_path), ["x/a.mp4", "b.avi", "c.mp4", "a.mp4"], LabelOptions())
    assert {video: source.origin for video, source in pairs.items()} == {
        "x/a.mp4": f"{tmp_path}/x/A.txt",
        "b.avi": f"{tmp_path}/b/gt/gt.txt",
    }
    assert [("stray.txt match no video" in each, "c.txt is named after" in each) for each in unused] == [(1, 0), (0, 1)]


@needs_data
def test_the_four_forms_of_voc100_agree():
    def boxes(footage):
        rows = []
        for frame, url in footage.images.items():
            labels = footage.labels(frame, Image.open(url).size)
            rows += [
                (url, index, *box) for index, box in zip(labels.classes.tolist(), labels.boxes.tolist(), strict=True)
            ]
        return rows

    first, *others = forms = find_datasets([f"{DATA}/formats/voc100"], LabelOptions())
    assert sorted(each.found.format for each in forms) == ["coco", "cvat", "voc", "yolo"]
    assert np.bincount(first.found.labels.classes).tolist() == [91, 14, 5, 14, 0, 6]
    for other in map(boxes, others):
        assert len(other) == 130
        for row in boxes(first):
            assert min(np.abs(np.subtract(row[2:], each[2:])).max() for each in other if each[:2] == row[:2]) <= 1.001
