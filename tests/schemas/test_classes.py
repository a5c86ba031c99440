import pytest

from streetgrid.schemas.classes import ANY_CLASS, STREET_CLASSES, ClassList, Kind, colours_of

OWN = ClassList.of(["Pedestrian", "car", "van", "scooter", "cyclist", "Lieferwagen"])


@pytest.mark.parametrize(
    ("label", "number"),
    [
        ("person", 0),
        ("SUV", 1),
        ("Vans", 2),
        ("scooter", 3),
        ("Cyclist", 4),
        ("lieferwagen", 5),
        ("motorcycle", None),  # a scooter is a motorcycle, but not the other way round
        ("DontCare", ANY_CLASS),
    ],
)
def test_a_label_goes_to_the_models_own_class_first(label, number):
    assert OWN.number_of(label) == number


def test_names_tell_the_nearest_known_class():
    assert OWN.nearest == ("person", "car", "car", "motorcycle", "bicycle", None)
    assert OWN.kinds[:5].tolist() == [Kind.PERSON, Kind.VEHICLE, Kind.VEHICLE, Kind.TWO_WHEELER, Kind.TWO_WHEELER]
    assert OWN.kinds[5] >= Kind.OTHER
    assert OWN.numbers_of(STREET_CLASSES.names).tolist() == [0, -1, -1, 1, -1, -1]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([], "from 1 to 100"),
        ([f"c{number}" for number in range(101)], "from 1 to 100"),
        (["truck", "Lorry"], "name the same class"),
        (["ignore"], "no class name"),
        (["=1+1"], "no class name"),
        (["<b>"], "no class name"),
    ],
)
def test_lists_that_cannot_be_used(names, cause):
    with pytest.raises(ValueError, match=cause):
        ClassList.of(names)


def test_each_class_has_its_own_colour_and_the_six_keep_theirs():
    colours = colours_of(OWN.names)
    assert len(set(colours.values())) == len(OWN)
    assert colours["car"] == colours_of(STREET_CLASSES.names)["car"]
