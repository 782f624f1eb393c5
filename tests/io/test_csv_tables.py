from custom_nets.io.csv_tables import read_table


def test_not_available_is_an_empty_cell_except_in_a_users_own_columns(tmp_path):
    (path := tmp_path / "cases.csv").write_text("case,weight_kg,height_cm\na,N/A,170\nb,70,#N/A\n")
    assert read_table(path, "case") == [{"case": "a", "height_cm": "170"}, {"case": "b", "weight_kg": "70"}]
    assert read_table(path, "case", preserve_column_names=True)[0]["weight_kg"] == "N/A"
