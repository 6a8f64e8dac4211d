"""Small, made-up data for the dictionaries that published transforms look things up in."""

import csv
import json

ADDRESSES = {"ipv4": "0.0.0.0/0", "ipv6": "2001:db8::/32"}
PLACE = {
    "geoname_id": 7,
    "country_iso_code": "NZ",
    "country_name": "New Zealand",
    "subdivision_1_name": "Otago",
    "subdivision_2_name": "Otago Peninsula",
    "city_name": "Dunedin",
    "autonomous_system_number": 64500,
    "autonomous_system_organization": "Example Net",
}
AGENTS = """
- {regexp: 'bot|curl', ua_category: robot, is_bot: 1}
- {regexp: 'Mozilla', ua_category: browser, is_bot: 0}
"""


def make_dictionaries(published, folder):
    """Links each published document into `folder`, beside one row of data that every address finds."""
    for path in published.glob("*.json"):
        (folder / path.name).symlink_to(path)
        settings = json.loads(path.read_text())["settings"]
        row = PLACE | {"network": ADDRESSES.get(path.stem[-4:])}
        with (folder / settings["filename"]).open("w", newline="") as file:
            writer = csv.DictWriter(file, [c["name"] for c in settings["output_columns"]], extrasaction="ignore")
            writer.writeheader()
            writer.writerow(row)
    columns = {"regexp": "string", "ua_category": "string", "is_bot": "uint8"}
    settings = {
        "filename": "agents.yaml",
        "format": "Regexp",
        "layout": "regexp_tree",
        "primary_key": ["regexp"],
        "output_columns": [{"name": name, "datatype": {"type": kind}} for name, kind in columns.items()],
    }
    (folder / "ua_cat_dict.json").write_text(json.dumps({"name": "ua_cat_dict", "settings": settings}))
    (folder / "agents.yaml").write_text(AGENTS)
    return folder
