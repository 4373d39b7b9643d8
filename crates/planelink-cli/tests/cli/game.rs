//! Setting a Windows game's folder up for NGX.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use planelink_test_driver::{Flavour, StandIn};

use crate::support::{fails, planelink, succeeds};

const SETTINGS: &[u8] = b"\xef\xbb\xbf[Upscalers]\r\n; caf\xe9\r\nDx12Upscaler = fsr31\r\n\r\n[FrameGen]\r\nFGType=optifg\r\n[Menu]\r\nScale=2";

struct Game {
    root: tempfile::TempDir,
    ini: PathBuf,
    gpu: StandIn,
}

impl Game {
    fn new(flavour: Flavour) -> Self {
        let root = tempfile::Builder::new().prefix("jeu é ").tempdir().unwrap();
        let ini = root.path().join("game/Some/Binaries/Win64/optiscaler.INI");
        fs::create_dir_all(ini.parent().unwrap()).unwrap();
        fs::write(&ini, SETTINGS).unwrap();
        fs::write(ini.with_file_name("WinMM.dll"), "MZ OptiScaler").unwrap();
        fs::write(ini.with_file_name("nvngx.dll"), "the player's").unwrap();
        for name in ["nvngx.dll", "planelink_wine.dll"] {
            fs::write(root.path().join(name), name).unwrap();
        }
        Self { root, ini, gpu: StandIn::new(flavour) }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = planelink();
        self.gpu.attach(&mut command, "").current_dir(&self.root).args(words.split(' '));
        command
    }

    fn problems(&self) -> String {
        let output = self.command("probe --game game").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stdout).unwrap()
    }

    fn settings(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.ini).unwrap()).into_owned()
    }
}

const SET_UP: &str = "attach --ngx --set-up game --from .";
const UNDO: &str = "attach --ngx --undo-set-up game";

#[test]
fn a_game_is_set_up_and_then_left_as_it_was() {
    let game = Game::new(Flavour::Hip7);
    assert!(game.problems().contains("[Upscalers] Dx12Upscaler is fsr31, and should be dlss"));
    let said = succeeds(&mut game.command(SET_UP));
    assert!(said.contains("FGType was optifg, and is nofg") && said.contains("WINEDLLOVERRIDES=winmm=n,b "), "{said}");
    let settings = game.settings();
    assert!(
        settings.contains("Dx12Upscaler = dlss\r\n") && settings.contains("[Spoofing]\r\nDxgi=true\r\n"),
        "{settings}"
    );
    let library = settings.lines().find_map(|line| line.strip_prefix("NvngxPath=Z:")).unwrap().replace('\\', "/");
    assert_eq!(fs::read(&library).unwrap(), b"nvngx.dll");
    succeeds(&mut game.command("probe --game game"));
    assert!(succeeds(&mut game.command(SET_UP)).contains("needs no change"));

    succeeds(&mut game.command(UNDO));
    assert_eq!(fs::read(&game.ini).unwrap(), SETTINGS);
    assert_eq!(fs::read(game.ini.with_file_name("nvngx.dll")).unwrap(), b"the player's");
    assert!(!Path::new(&library).parent().unwrap().exists());
    assert!(fails(&mut game.command(UNDO)).contains("has not been set up"));
}

#[test]
fn undoing_keeps_later_edits_though_the_game_has_moved() {
    let mut game = Game::new(Flavour::Cuda);
    succeeds(&mut game.command(SET_UP));
    assert!(!game.settings().contains("Spoofing"));
    fs::write(&game.ini, game.settings().replace("Scale=2", "Scale=3").replace("nofg", "nukems")).unwrap();
    fs::rename(game.root.path().join("game/Some"), game.root.path().join("game/Other")).unwrap();
    game.ini = game.root.path().join("game/Other/Binaries/Win64/optiscaler.INI");
    assert!(game.problems().contains("NvngxPath is Z:"));
    succeeds(&mut game.command(UNDO));
    let keys = Vec::from_iter(game.settings().lines().filter(|line| line.contains('=')).map(str::to_owned));
    assert_eq!(keys, ["Dx12Upscaler = fsr31", "FGType=nukems", "Scale=3"]);
}

#[test]
fn what_is_missing_is_named_before_anything_changes() {
    let game = Game::new(Flavour::Hip7);
    assert!(fails(&mut game.command("attach --ngx --set-up game")).contains("--from"));
    assert!(fails(&mut game.command("attach --ngx --set-up game --from game")).contains("nvngx.dll"));
    assert_eq!(fs::read(&game.ini).unwrap(), SETTINGS);
    fs::rename(game.ini.with_file_name("WinMM.dll"), game.ini.with_file_name("dlss-enabler-ngx.dll")).unwrap();
    assert!(["such as dxgi.dll", "in our place"].iter().all(|words| game.problems().contains(words)));
    fs::write(&game.ini, b"\xff\xfe[\0").unwrap();
    assert!(fails(&mut game.command(SET_UP)).contains("UTF-16"));
    fs::remove_file(&game.ini).unwrap();
    assert!(fails(&mut game.command(SET_UP)).contains("install OptiScaler"));
}

#[test]
fn proton_is_told_to_disguise_any_gpu_but_nvidias() {
    for (flavour, wanted) in [(Flavour::Hip7, "1 GA100\n"), (Flavour::Cuda, "GA100\n")] {
        let game = Game::new(flavour);
        let mut command = game.command("attach --ngx -- sh -c");
        command.arg("echo $PROTON_FORCE_NVAPI $DXVK_NVAPI_GPU_ARCH").env("DXVK_NVAPI_GPU_ARCH", "GA100");
        assert_eq!(succeeds(&mut command), wanted);
    }
}
