//! Where each family of GPUs holds the elements of a 16×16 matrix in a subgroup of 32, and the same in plain GLSL.

use anyhow::{Context, Result, bail, ensure};
use planelink_network::{Matrices, MatrixProbe, Plan};

const LANES: usize = 32;

/// The elements that a thread has, and the row and the column of each.
type Layout = (usize, fn(usize, usize) -> [usize; 2]);

/// The layouts of the two factors and of the sums.
pub struct Family([Layout; 3]);

impl Family {
    /// NVIDIA's are from its manual of PTX, and AMD's from RADV's source. The Steam Deck has none.
    pub fn named(name: &str) -> Result<Option<Self>> {
        let layouts: [Layout; 3] = match name {
            "plain" => return Ok(None),
            "nvidia" => [
                (8, |lane, at| [lane / 4 + at / 2 % 2 * 8, lane % 4 * 2 + at % 2 + at / 4 * 8]),
                (8, |lane, at| [lane % 4 * 2 + at % 2 + at / 2 % 2 * 8, lane / 4 + at / 4 * 8]),
                (8, |lane, at| [lane / 4 + at / 2 % 2 * 8, lane % 4 * 2 + at % 2 + at / 4 * 8]),
            ],
            "rdna3" => [
                (16, |lane, at| [lane % 16, at]),
                (16, |lane, at| [at, lane % 16]),
                (8, |lane, at| [2 * at + lane / 16, lane % 16]),
            ],
            "rdna4" => [
                (8, |lane, at| [lane % 16, lane / 16 * 8 + at]),
                (8, |lane, at| [lane / 16 * 8 + at, lane % 16]),
                (8, |lane, at| [lane / 16 * 8 + at, lane % 16]),
            ],
            _ => bail!("the families are plain, nvidia, rdna3 and rdna4"),
        };
        Ok(Some(Self(layouts)))
    }

    fn tables(&self) -> [Vec<Vec<[usize; 2]>>; 3] {
        self.0.map(|(count, place)| (0..LANES).map(|lane| (0..count).map(|at| place(lane, at)).collect()).collect())
    }

    pub fn matrices(&self) -> Result<Matrices> {
        let ([a, b, sums], probe) = (self.tables(), MatrixProbe { shape: [16; 3], lanes: LANES, sums: [true; 2] });
        probe.with_tables([a, b], [Some(sums.clone()), Some(sums)]).context("the compiler has no use for that layout")
    }

    /// Turns each matrix into an array, and each product into a trip through shared memory.
    pub fn emulate(&self, plan: &mut Plan) -> Result<()> {
        ensure!(plan.has_matrices, "the plan has no matrices");
        let mut head = String::new();
        for (name, table) in ["A", "B", "Accumulator"].iter().zip(self.tables()) {
            let places = Vec::from_iter(table.concat().iter().map(|[row, column]| (16 * row + column).to_string()));
            head +=
                &format!("const int COUNT_{name} = {}, PLACES_{name}[] = {{{}}};\n", table[0].len(), places.join(","));
        }
        head += include_str!("emulation.glsl");
        for source in plan.shaders.iter_mut().filter(|source| source.contains("coopMatMulAdd")) {
            // A workgroup's barrier stands for a subgroup's, so no subgroup may leave early. Each store has its own test.
            let is_kept = |line: &&str| !line.starts_with("#extension GL_KHR_") && !line.ends_with(") return;");
            let lines = source.lines().filter(is_kept).map(|line| match line.split_once("coopmat<") {
                Some((start, rest)) => {
                    let (number, role) = (rest.split(',').next(), rest.split("gl_MatrixUse").nth(1));
                    format!("{start}{}[COUNT_{}]", number.unwrap_or(""), role.unwrap_or("").trim_end_matches('>'))
                }
                None if line.starts_with("layout(local_size") => format!("{line}\n{head}"),
                None => line.replace("SUMS(0.0)", "no_sums()").replace("gl_Subgroup", "Subgroup"),
            });
            *source = Vec::from_iter(lines).join("\n");
        }
        plan.dispatches.iter_mut().for_each(|dispatch| dispatch.subgroup_size = None);
        Ok(())
    }
}
